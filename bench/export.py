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
    return transformers.BertModel(transformers.BertConfig(**config), add_pooling_layer=False)


_PICTURE_NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    "resnet18": lambda _: torchvision.models.resnet18(),
    "resnet50": lambda _: torchvision.models.resnet50(),
    "mobilenet_v2": lambda _: torchvision.models.mobilenet_v2(),
    "mobilenet_v3_small": lambda _: torchvision.models.mobilenet_v3_small(),
    "efficientnet_b0": lambda _: torchvision.models.efficientnet_b0(),
    "shufflenet_v2": lambda _: torchvision.models.shufflenet_v2_x1_0(),
    "convnext_tiny": lambda _: torchvision.models.convnext_tiny(layer_scale=0.3),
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


@torch.no_grad()
def build_network(name: str, batch: int, size: int, tokens: int) -> tuple[nn.Module, dict[str, torch.Tensor]]:
    """Returns one of the ten networks, with seeded random weights, and example inputs."""
    torch.manual_seed(0)
    model = _TextEncoder(_TEXT_NETWORKS[name]()) if name in _TEXT_NETWORKS else _PICTURE_NETWORKS[name](size)
    _randomise(model.eval())
    _calibrate(model, size)
    if name in _TEXT_NETWORKS:
        input_ids = torch.randint(1000, (batch, tokens))
        return model, {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
    return model, {"input": torch.randn(batch, 3, size, size)}


def save(model: nn.Module, inputs: dict[str, torch.Tensor], path: Path, **options: Any) -> None:
    """Exports `model` as one ONNX file, which appears whole or not at all. `options` go to `torch.onnx.export`."""
    partial = path.with_suffix(".partial")
    options = {"output_names": ["output"], "external_data": False, "verbose": False} | options
    torch.onnx.export(model.eval(), tuple(inputs.values()), partial, input_names=list(inputs), **options)
    partial.rename(path)
