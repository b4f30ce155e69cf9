"""A user's program, which mypy reads against the installed package. Under --strict each `ignore` must be needed."""

import numpy as np

import ferrule
import ferrule.ort as onnxruntime

model: ferrule.Model = ferrule.load("model.onnx", threads=2, precision="fast", shapes={"x": (None, 3)})
names: list[str] = [info.name for info in model.inputs]
outputs = model.run({"x": np.zeros(3)}, state=model.new_state())
opset: int = ferrule.convert("model.tflite", "model.onnx")
labels: list[str] = [finding.label for finding in ferrule.Task("classify", "model.onnx")("cat.png").findings]
first: str = onnxruntime.InferenceSession("model.onnx").get_inputs()[0].name

ferrule.load("model.onnx", precision="quick")  # type: ignore[arg-type]
threads: str = model.threads  # type: ignore[assignment]
