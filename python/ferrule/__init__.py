"""Runs trained neural networks from the files that they are already in."""

from ferrule._ferrule import Error, Model, State, TensorInfo, __version__, convert, load, quantize

__all__ = ["Error", "Model", "State", "TensorInfo", "__version__", "convert", "load", "quantize"]
