"""`OrtValue`, and ONNX's names for element types."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule import Error

# In the order of their numbers in ONNX, which start at 1.
_ELEMENT_TYPES = [
    "float32",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "object",
    "bool",
    "float16",
    "float64",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "uint4",
    "int4",
    "float4_e2m1fn",
    "float8_e8m0fnu",
    "uint2",
    "int2",
]
_RENAMED = {"float32": "float", "float64": "double", "object": "string", "float4_e2m1fn": "float4e2m1"}


def tensor_type(dtype: np.dtype[Any]) -> str:
    """Such as "tensor(float)"."""
    return f"tensor({_RENAMED.get(dtype.name, dtype.name.removesuffix('fnu').replace('_', ''))})"


def to_dtype(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type or from ONNX's number for it."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)  # type: ignore[no-any-return]
    if not 1 <= element_type <= len(_ELEMENT_TYPES):
        raise Error(f"ONNX has no element type {element_type}")
    importlib.import_module("ml_dtypes")  # It teaches NumPy the names.
    return np.dtype(_ELEMENT_TYPES[element_type - 1])


def expect_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Error(f'expected the device "cpu", got "{device_type}"')


class OrtValue:
    """An array, a list of arrays, or None. An array is shared, not copied."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        expect_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> "OrtValue":
        return cls(data.view(to_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        expect_cpu(device_type)
        return cls(np.zeros(shape, to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise Error("the value is not a tensor")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise Error(f"expected {target.dtype}{list(target.shape)}, got {source.dtype}{list(source.shape)}")
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({tensor_type(self._value[0].dtype)})"
        return tensor_type(self.numpy().dtype)

    def element_type(self) -> int:
        return _ELEMENT_TYPES.index(self.numpy().dtype.name) + 1

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False


def unwrap(value: Any) -> Any:
    """What Ferrule takes for a feed, which may be an `OrtValue`."""
    return value._value if isinstance(value, OrtValue) else value
