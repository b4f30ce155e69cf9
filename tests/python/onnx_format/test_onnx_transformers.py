"""Published transformers, with their key-value caches and as ONNX Runtime's optimisers save them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import EXACT
from onnx_text import assert_same_results, floats, is_built_once, session

import ferrule

pytestmark = pytest.mark.judges


def download(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, f"onnx/{name}.onnx")


def load_built_once(path):
    model = onnx.load(path)
    for output in model.graph.output:
        output.ClearField("type")
    ours = ferrule.load(model.SerializeToString(), threads=1)
    assert is_built_once(ours)
    return ours


def tokens(batch, length):
    return np.random.default_rng(length).integers(1000, 20000, (batch, length))


def sentences(model, batch, length):
    mask = np.arange(length) < np.linspace(length, 1, batch)[:, None]
    feeds = {"input_ids": tokens(batch, length), "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
    return {info.name: feeds[info.name].astype(info.dtype) for info in model.inputs}


def assert_embeds_like_onnxruntime(path):
    ours, theirs = load_built_once(path), session(path)
    for batch, length in [(1, 12), (3, 33), (2, 1)]:
        assert_same_results(ours, theirs, sentences(ours, batch, length))


def test_minilm():
    assert_embeds_like_onnxruntime(download("Xenova/all-MiniLM-L6-v2", "model"))


def test_quantized_minilm():
    """A last bit can tip one rounding, which then tips others; so ONNX Runtime too differs from itself now and then."""
    path = download("Xenova/all-MiniLM-L6-v2", "model_quantized")
    ours, theirs, floating = load_built_once(path), session(path), session(download("Xenova/all-MiniLM-L6-v2", "model"))
    differences, our_losses, their_losses = [], [], []
    for length in range(2, 14):
        feeds = sentences(ours, 1, length)
        (actual,), (expected,), (unquantized,) = (
            ours.run(feeds).values(),
            theirs.run(None, feeds),
            floating.run(None, feeds),
        )
        differences.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
        our_losses.append(np.linalg.norm(actual - unquantized))
        their_losses.append(np.linalg.norm(expected - unquantized))
    assert np.median(differences) < EXACT
    assert sum(our_losses) < 1.05 * sum(their_losses)


def test_minilm_from_the_graph_optimizer(tmp_path):
    level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session(download("Xenova/all-MiniLM-L6-v2", "model"), level, save_to=tmp_path / "model.onnx")
    assert_embeds_like_onnxruntime(tmp_path / "model.onnx")


@pytest.mark.parametrize("multi_head", [False, True])
def test_minilm_from_the_transformer_optimizer(tmp_path, multi_head):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    source = download("Xenova/all-MiniLM-L6-v2", "model")
    fused = optimizer.optimize_model(source, "bert", 12, 384, optimization_options=options, opt_level=0)
    assert fused.get_fused_operator_statistics()["MultiHeadAttention" if multi_head else "Attention"] == 6
    fused.save_model_to_file(str(tmp_path / "model.onnx"))
    assert_embeds_like_onnxruntime(tmp_path / "model.onnx")


def test_whisper_encodes_and_then_decodes_with_its_cache():
    path = download("Xenova/whisper-tiny", "encoder_model")
    encoder, sound = load_built_once(path), {"input_features": floats(1, 80, 3000) / 4}
    assert_same_results(encoder, session(path), sound)

    path = download("Xenova/whisper-tiny", "decoder_model_merged")
    ours, theirs = load_built_once(path), session(path)
    feeds = {info.name: np.zeros((1, 6, 0, 64), np.float32) for info in ours.inputs}
    feeds["encoder_hidden_states"] = encoder.run(sound)["last_hidden_state"]
    feeds["input_ids"] = np.array([[50258, 50259, 50359, 50363]])
    for step in range(4):
        feeds["use_cache_branch"] = np.array([step > 0])
        assert_same_results(ours, theirs, feeds)
        results = ours.run(feeds)
        feeds["input_ids"] = results.pop("logits")[:, -1:].argmax(-1)
        fresh = {
            name: cache for name, cache in results.items() if ".decoder." in name or (step == 0 and ".encoder." in name)
        }
        feeds |= {name.replace("present", "past_key_values"): cache for name, cache in fresh.items()}


def export_gpt2(path, dynamo):
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

        def forward(self, input_ids, attention_mask, past):
            cache = transformers.DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    pasts = [f"past.{i}" for i in range(24)]
    axes = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "total"}}
    past_axes = {0: "batch", 2: "past"}
    torch.onnx.export(
        Step().eval(),
        (
            torch.ones(2, 3, dtype=torch.int64),
            torch.ones(2, 8, dtype=torch.int64),
            [torch.zeros(2, 12, 5, 64) for _ in pasts],
        ),
        path,
        input_names=[*axes, *pasts],
        output_names=["logits", *(name.replace("past", "present") for name in pasts)],
        dynamo=dynamo,
        dynamic_shapes=[*axes.values(), [past_axes] * len(pasts)] if dynamo else None,
        dynamic_axes=None if dynamo else axes | dict.fromkeys(pasts, past_axes),
    )


@pytest.mark.parametrize("dynamo", [True, False])
def test_gpt2_continues_a_text_with_its_cache(tmp_path, dynamo):
    export_gpt2(tmp_path / "gpt2.onnx", dynamo)
    ours, theirs = load_built_once(tmp_path / "gpt2.onnx"), session(tmp_path / "gpt2.onnx")
    feeds = {info.name: np.zeros((2, 12, 0, 64), np.float32) for info in ours.inputs} | {"input_ids": tokens(2, 5)}
    for total in range(5, 9):
        feeds["attention_mask"] = np.ones((2, total), np.int64)
        assert_same_results(ours, theirs, feeds)
        results = ours.run(feeds)
        feeds["input_ids"] = results.pop("logits")[:, -1:].argmax(-1)
        feeds |= {name.replace("present", "past"): cache for name, cache in results.items()}
