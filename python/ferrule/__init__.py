"""Runs trained neural networks from the files that they are already in."""

from ferrule._ferrule import Error, Model, State, TensorInfo, __version__, convert, load, quantize
from ferrule.tasks import Task

__all__ = ["Error", "Model", "State", "Task", "TensorInfo", "__version__", "convert", "load", "quantize"]
