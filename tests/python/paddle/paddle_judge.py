"""Writes models with Paddle, in both program forms, and runs them with Paddle Inference."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

_rng = np.random.default_rng(0)


def real(*shape, low=-2.0, high=2.0, dtype="float32"):
    return _rng.uniform(low, high, shape).astype(dtype)


def whole(*shape, low=0, high=3, dtype="int64"):
    return _rng.integers(low, high, shape).astype(dtype)


def ints(*values, dtype="int32"):
    return np.array(values, dtype)


def floats(*values):
    return np.array(values, "float32")


def boxes(*shape, side=20.0):
    low = real(*shape, 2, low=0, high=side)
    return np.concatenate([low, low + real(*shape, 2, low=side / 8, high=side)], -1)


class Fixed:
    """An operand that is a constant of the model. A plain array is one of its inputs."""

    def __init__(self, array):
        self.array = array


def predict(path, feeds):
    """What Paddle Inference gives for the file as it is, with no passes of its own."""
    from paddle import inference

    weights = Path(path).with_suffix(".pdiparams")
    config = inference.Config(str(path), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.set_cpu_math_library_num_threads(1)
    predictor = inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(np.array(feeds[name], order="C"))
    predictor.run()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()}


def _legacy_function(kind, *slots):
    def append(*operands, name=None, **attributes):
        out = operands[0].block.program.current_block().create_var(dtype=operands[0].dtype)
        out.block.append_op(
            type=kind, inputs=dict(zip(slots, operands, strict=False)), outputs={"Out": out}, attrs=attributes
        )
        return out

    return append


@contextlib.contextmanager
def legacy_mode():
    """Paddle 3.3 has moved some functions to C++, where they know only PIR. Those that we need are put back."""
    import paddle

    with paddle.pir_utils.OldIrGuard(), mock.patch.multiple(paddle, logical_not=_legacy_function("logical_not", "X")):
        yield


@contextlib.contextmanager
def static_program(legacy):
    import paddle

    paddle.enable_static()
    with legacy_mode() if legacy else contextlib.nullcontext():
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
            yield main


def save(prefix, inputs, outputs, legacy):
    import paddle

    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(prefix), inputs, outputs, executor, clip_extra=False)
    return prefix.with_suffix(".pdmodel" if legacy else ".json")


def read_desc(path):
    from paddle.base.proto import framework_pb2

    return framework_pb2.ProgramDesc.FromString(path.read_bytes())


def operators_in(path):
    if path.suffix == ".pdmodel":
        return {op.type for block in read_desc(path).blocks for op in block.ops}
    kinds = set()
    json.loads(path.read_text(), object_hook=lambda node: kinds.add(node["#"]) if "I" in node else None)
    return {kind[2:].rstrip("_") for kind in kinds if kind.startswith("1.")}


@dataclass
class Export:
    path: Path
    feeds: dict
    expected: dict = field(init=False)

    def judged(self):
        self.expected = predict(self.path, self.feeds)
        return self


class Op:
    """One legacy operator. Arrays and lists of them are its input slots, and other arguments its attributes.

    `out` names the output slots to compare; "Out*3" is a list of three. The PIR form is Paddle's own translation,
    unless `pir` is false.
    """

    def __init__(self, kind, out="Out", pir=True, **arguments):
        self.name, self.outputs, self.forms = kind, out.split(), ["legacy", "pir"] if pir else ["legacy"]
        listed = {name: value if isinstance(value, list) else [value] for name, value in arguments.items()}
        self.slots = {
            name: items for name, items in listed.items() if items and isinstance(items[0], np.ndarray | Fixed)
        }
        self.attributes = {name: value for name, value in arguments.items() if name not in self.slots}
        named = {f"{slot}{i}": item for slot, items in self.slots.items() for i, item in enumerate(items)}
        self.feeds = {name: item for name, item in named.items() if isinstance(item, np.ndarray)}

    def export(self, prefix, form):
        import paddle

        with static_program(legacy=True) as program:
            inputs = {name: paddle.static.data(name, x.shape, x.dtype) for name, x in self.feeds.items()}
            operands = {
                slot: [
                    paddle.assign(x.array) if isinstance(x, Fixed) else inputs[f"{slot}{i}"] for i, x in enumerate(xs)
                ]
                for slot, xs in self.slots.items()
            }
            path = save(prefix, list(inputs.values()), self._append(program.global_block(), operands), legacy=True)
            if form == "pir":
                translated = paddle.pir.translate_to_pir(paddle.base.core.ProgramDesc(path.read_bytes()))
                path = prefix.with_suffix(".json")
                paddle.base.core.serialize_pir_program(translated, str(path))
        return Export(path, self.feeds).judged()

    def _append(self, block, operands):
        from paddle.base.framework import OpProtoHolder

        counts = {slot.partition("*")[0]: int(slot.partition("*")[2] or 1) for slot in self.outputs}
        results = {
            slot.name: [block.create_var(dtype="float32") for _ in range(counts.get(slot.name, 1))]
            for slot in OpProtoHolder.instance().get_op_proto(self.name).outputs
        }
        if self.name == "batch_norm":
            results.update(MeanOut=operands["Mean"], VarianceOut=operands["Variance"])
        block.append_op(type=self.name, inputs=operands, outputs=results, attrs=dict(self.attributes))
        return [variable for slot in counts for variable in results[slot]]


class JudgedAsLegacy(Op):
    """An operator whose PIR form Paddle 3.3 runs wrongly: there, `dequantize_linear` quantises."""

    def export(self, prefix, form):
        exported = super().export(prefix, form)
        exported.expected = predict(prefix.with_suffix(".pdmodel"), self.feeds)
        return exported


class Retired(Op):
    """A legacy operator that today's Paddle no longer runs. It is judged by its modern `equivalent`."""

    def __init__(self, kind, equivalent, out="Out", **arguments):
        super().__init__(kind, out, pir=False, **arguments)
        self.equivalent = equivalent

    def export(self, prefix, form):
        expected = self.equivalent.export(prefix, form).expected
        with static_program(legacy=True) as program:
            import paddle

            block = program.global_block()
            for name, x in self.feeds.items():
                paddle.static.data(name, x.shape, x.dtype)
            self._describe(block.desc, "feed", {}, [{"Out": [name]} for name in self.feeds])
            op = block.desc.append_op()
            op.set_type(self.name)
            for slot in self.slots:
                op.set_input(slot, [f"{slot}0"])
            for slot, name in zip(self.outputs, expected, strict=True):
                op.set_output(slot, [name])
            for name, value in self.attributes.items():
                op._set_attr(name, value)
            self._describe(block.desc, "fetch", [{"X": [name]} for name in expected], {})
            result = Export(prefix.with_suffix(".pdmodel"), self.feeds)
            result.path.write_bytes(program.desc.serialize_to_string())
        result.expected = expected
        return result

    @staticmethod
    def _describe(block, kind, inputs, outputs):
        for column, slots in enumerate(inputs or outputs):
            op = block.append_op()
            op.set_type(kind)
            op._set_attr("col", column)
            (op.set_input if inputs else op.set_output)(*next(iter(slots.items())))


class Api:
    """A function of the `paddle` module and some tensors, as a user would write it."""

    def __init__(self, name, function, *arrays, forms=("pir",)):
        self.name, self.function, self.forms = name, function, forms
        self.feeds = {f"x{i}": array for i, array in enumerate(arrays)}

    def export(self, prefix, form):
        import paddle

        with static_program(legacy=form == "legacy"):
            paddle.seed(0)
            inputs = [paddle.static.data(name, x.shape, x.dtype) for name, x in self.feeds.items()]
            outputs = paddle.utils.flatten(self.function(paddle, *inputs))
            return Export(save(prefix, inputs, outputs, form == "legacy"), self.feeds).judged()
