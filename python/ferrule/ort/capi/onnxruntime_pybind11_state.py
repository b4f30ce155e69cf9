"""ONNX Runtime's exceptions. Each is `ferrule.Error`, so a handler for any of them catches every failure."""

from ferrule import Error

EPFail = EngineError = Fail = InvalidArgument = InvalidGraph = InvalidProtobuf = Error
NoModel = NoSuchFile = NotFound = NotImplemented = RuntimeException = Error
