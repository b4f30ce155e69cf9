"""Builds the benchmark's networks in PyTorch and exports them to ONNX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import nn


def _bert(**config: Any) -> nn.Module:
    # The default attention exports an IsNaN, which MNN cannot convert.
    return transformers.BertModel(
        transformers.BertConfig(attn_implementation="eager", **config), add_pooling_layer=False
    )


_PICTURE_NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    "resnet18": lambda _: torchvision.models.resnet18(),
    "resnet50": lambda _: torchvision.models.resnet50(),
    "mobilenet_v2": lambda _: torchvision.models.mobilenet_v2(),
    "mobilenet_v3_small": lambda _: torchvision.models.mobilenet_v3_small(),
    "efficientnet_b0": lambda _: torchvision.models.efficientnet_b0(),
    "shufflenet_v2": lambda _: torchvision.models.shufflenet_v2_x1_0(),
    "convnext_tiny": lambda _: torchvision.models.convnext_tiny(layer_scale=0.3),
    "vit_base": lambda size: timm.create_model("vit_base_patch16_224", img_size=size),
    "vit_small": lambda size: timm.create_model("vit_small_patch16_224", img_size=size),
}
_TEXT_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "minilm": lambda: _bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert_base": _bert,
}


class _TextEncoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class _DecodingStep(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids=input_ids, past_key_values=cache).logits
        return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]


def _randomise(model: nn.Module) -> None:
    """Draws weights under which every layer, bias and scale shows in the output.

    The libraries' own initialisation has zero biases, unit scales and layers that start switched off, so an engine
    could skip much of the work and still give the right answer.
    """
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        elif isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.7, 1.3)
        else:
            continue
        if module.bias is not None:
            # A positive shift keeps a deep stack of rectifiers from magnifying rounding errors, as training does.
            nn.init.normal_(module.bias, 0.5 if isinstance(module, nn.BatchNorm2d) else 0.0, 0.1)


def _calibrate(model: nn.Module, size: int) -> None:
    """Sets batch normalisation's statistics from random pictures, so that activations neither vanish nor explode."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(torch.randn(8, 3, size, size))
    model.eval()


def _save(model: nn.Module, inputs: tuple[Any, ...], path: Path, **options: Any) -> None:
    options = {"output_names": ["output"], "external_data": False, "verbose": False} | options
    torch.onnx.export(model.eval(), inputs, path, **options)


@torch.no_grad()
def seeded_network(name: str, batch: int, size: int, tokens: int) -> tuple[nn.Module, dict[str, torch.Tensor]]:
    """Returns one of the networks with seeded random weights, and inputs of the right shapes."""
    torch.manual_seed(0)
    if name in _TEXT_NETWORKS:
        model: nn.Module = _TextEncoder(_TEXT_NETWORKS[name]())
        inputs = {key: torch.ones(batch, tokens, dtype=torch.int64) for key in ("input_ids", "attention_mask")}
    else:
        model = _PICTURE_NETWORKS[name](size)
        inputs = {"input": torch.zeros(batch, 3, size, size)}
    _randomise(model.eval())
    _calibrate(model, size)
    return model, inputs


@torch.no_grad()
def network(path: Path, name: str, batch: int, size: int, tokens: int, open_sizes: bool = False) -> None:
    """Exports a `seeded_network`. `open_sizes` leaves the sides or the length open."""
    model, inputs = seeded_network(name, batch, size, tokens)
    axes = {1: "tokens"} if name in _TEXT_NETWORKS else {2: "height", 3: "width"}
    dynamic_shapes = [axes] * len(inputs) if open_sizes else None
    _save(model, tuple(inputs.values()), path, input_names=list(inputs), dynamic_shapes=dynamic_shapes)


def open_batch(path: Path, name: str) -> None:
    """Exports one of the picture networks for a batch of any size."""
    torch.manual_seed(0)
    model = _PICTURE_NETWORKS[name](224)
    _randomise(model.eval())
    _calibrate(model, 224)
    _save(model, (torch.zeros(2, 3, 224, 224),), path, input_names=["input"], dynamic_shapes=[{0: "batch"}])


def gpt2_step(path: Path) -> None:
    """Exports one decoding step of GPT-2, with seeded random weights and a key-value cache of any length."""
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(attn_implementation="eager"))
    names = [f"{layer}.{kind}" for layer in range(model.config.n_layer) for kind in ("key", "value")]
    _save(
        _DecodingStep(model),
        (torch.ones(1, 1, dtype=torch.int64), [torch.zeros(1, 12, 8, 64) for _ in names]),
        path,
        input_names=["input_ids", *(f"past.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=[None, [{2: "past"} for _ in names]],
    )


def whisper_encoder(path: Path) -> None:
    """Downloads Whisper-tiny and exports its encoder."""
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager").encoder
    _save(encoder, (torch.zeros(1, 80, 3000),), path, input_names=["input_features"])


class _FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x, **self.options)[0]


def pretrained(path: Path, name: str, example: Any) -> None:
    """Downloads a network and exports it: a classifier with its head, and any other up to its last hidden state."""
    kind = transformers.AutoModelForImageClassification if example.ndim == 4 else transformers.AutoModel
    model = kind.from_pretrained(name)
    options = {"use_cache": False} if "gpt2" in name else {}
    wrapped = _FirstOutput(model.encoder if "whisper" in name else model, **options)
    _save(wrapped, (torch.from_numpy(example),), path, input_names=["input"])
