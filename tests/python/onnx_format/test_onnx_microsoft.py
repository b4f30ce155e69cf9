"""The float operators of ONNX Runtime's own domain, against ONNX Runtime, with open sizes."""

import numpy as np
import onnx
import pytest
from onnx_text import assert_gives, assert_matches_onnxruntime, is_built_once, load, parse

BATCH, LENGTH, PAST, HEADS, DEPTH = 2, 3, 4, 4, 16
HIDDEN = HEADS * DEPTH
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32) / 2


def int32(values):
    return np.array(values, np.int32)


def check(call, outputs="y", **feeds):
    """Sizes that equal the batch's, the sequence's or the past's are left open."""
    names = {BATCH: "batch", LENGTH: "length", PAST + 1: "past"}
    model = parse(f"() => (float[] y) {{ {outputs} = {call} }}")
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in model.graph.node[0].output if name)
    for name, array in feeds.items():
        shape = [names.get(size, size) if array.ndim > 1 and name[0] != "w" else size for size in array.shape]
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
    assert_matches_onnxruntime(model, feeds)
    return load(model)


@pytest.mark.parametrize("call", ["Gelu(x)", "BiasGelu(x, b)", "FastGelu(x)", "FastGelu(x, b)", "QuickGelu(x)"])
def test_activations(call):
    check(f"com.microsoft.{call}", x=normal(BATCH, LENGTH, 8), b=normal(8))


@pytest.mark.parametrize(
    "activation",
    [
        '"Relu"',
        '"Tanh"',
        '"Sigmoid"',
        '"LeakyRelu", activation_params = [0.3]',
        '"Clip", activation_params = [-0.5, 0.25]',
        '"HardSigmoid", activation_params = [0.3, 0.4]',
    ],
)
def test_fused_conv_adds_before_it_activates(activation):
    call = f"com.microsoft.FusedConv<activation = {activation}, pads = [1,1,1,1]>(x, w, b, z)"
    check(call, x=normal(BATCH, 4, 6, 6), w=normal(8, 4, 3, 3), b=normal(8), z=normal(BATCH, 8, 6, 6))


def test_fused_gemm():
    call = 'com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.2, transB = 1, alpha = 2.0>(x, w, b)'
    check(call, x=normal(BATCH, 6), w=normal(7, 6), b=normal(7))


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    attributes = ", ".join(f"{name} = {flags >> bit & 1}" for bit, name in enumerate(names))
    check(f"com.microsoft.FusedMatMul<alpha = 0.5, {attributes}>(x, z)", x=normal(4, 4, 4, 4), z=normal(4, 4, 4, 4))


def test_nhwc_conv_has_its_weights_channels_last_too():
    model = parse("""(float[1,1,3,2] x) => (float[] y) <float[1,1,2,2] w = {1,10,100,1000}> {
        y = com.microsoft.NhwcConv(x, w) }""")
    assert_gives(model, ([[[[[1, 2], [3, 4], [5, 6]]]]], [[[[[4321], [6543]]]]]))


def test_layer_norms():
    feeds = {
        "x": normal(BATCH, LENGTH, 8),
        "skip": normal(1, LENGTH, 8),
        "g": normal(8),
        "b": normal(8),
        "c": normal(8),
    }
    check("com.microsoft.SkipLayerNormalization<epsilon = 0.01>(x, skip, g, b, c)", 'y, "", "", total', **feeds)
    check("com.microsoft.SkipSimplifiedLayerNormalization(x, skip, g, c)", 'y, "", "", total', **feeds)
    check("SimplifiedLayerNormalization<epsilon = 0.01>(x, g)", **feeds)


@pytest.mark.parametrize("inputs", ["ids, segments, w1, w2, w3, g, b, mask", "ids, , w1, w2, , g, b, mask, segments"])
def test_embed_layer_norm(inputs):
    ids = {"ids": [[5, 0, 7], [1, 1, 2]], "segments": [[0, 1, 1], [0, 0, 1]], "mask": [[1, 1, 1], [1, 1, 0]]}
    feeds = {name: int32(values) for name, values in ids.items()}
    feeds |= {"w1": normal(9, 8), "w2": normal(6, 8), "w3": normal(2, 8), "g": normal(8), "b": normal(8)}
    check(f"com.microsoft.EmbedLayerNormalization({inputs})", "y, lengths, total", **feeds)


def key_masks(keys):
    return {
        "ends": int32([keys, 2]),
        "ends and starts": int32([keys, 2, 0, 1]),
        "keys": int32(np.arange(keys) < [[keys], [2]]),
        "queries and keys": int32((random.random((BATCH, LENGTH, keys)) < 0.7) | (np.arange(keys) == 0)),
    }


@pytest.mark.parametrize("mask", key_masks(LENGTH))
def test_attention_with_masks_and_a_narrower_value(mask):
    call = f"com.microsoft.Attention<num_heads = {HEADS}, qkv_hidden_sizes = [64, 64, 32]>(x, w, b, mask, , bias)"
    feeds = {"x": normal(BATCH, LENGTH, 8), "w": normal(8, 160), "b": normal(160)}
    check(call, mask=key_masks(LENGTH)[mask], bias=normal(1, HEADS, LENGTH, LENGTH), **feeds)


def test_causal_attention_with_a_past():
    call = f"com.microsoft.Attention<num_heads = {HEADS}, unidirectional = 1, scale = 0.1>(x, w, b, mask, w_past)"
    feeds = {"x": normal(BATCH, LENGTH, 8), "w": normal(8, 3 * HIDDEN), "b": normal(3 * HIDDEN)}
    past = normal(2, BATCH, HEADS, PAST + 1, DEPTH)
    assert is_built_once(check(call, "y, present", mask=key_masks(PAST + 1 + LENGTH)["keys"], w_past=past, **feeds))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["ends", "keys", "queries and keys"])
def test_multi_head_attention_with_a_past(mask, causal):
    call = f"com.microsoft.MultiHeadAttention<num_heads = {HEADS}, unidirectional = {causal}>(q, k, v, b, m, , pk, pv)"
    feeds = {name: normal(BATCH, LENGTH, HIDDEN) for name in "qkv"}
    feeds |= {name: normal(BATCH, HEADS, PAST + 1, DEPTH) for name in ("pk", "pv")}
    check(call, "y, keys, values", b=normal(3 * HIDDEN), m=key_masks(PAST + 1 + LENGTH)[mask], **feeds)


def test_multi_head_attention_across_cached_keys():
    feeds = {name: normal(BATCH, HEADS, 7, DEPTH) for name in "kv"}
    call = f"com.microsoft.MultiHeadAttention<num_heads = {HEADS}>(q, k, v, b)"
    assert is_built_once(check(call, q=normal(BATCH, LENGTH, HIDDEN), b=normal(3 * HIDDEN), **feeds))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[2], [[0, 1, 2], [7, 3, 4]]])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [
        ((BATCH, LENGTH, HIDDEN), 8, ""),
        ((BATCH, HEADS, LENGTH, DEPTH), 8, ""),
        ((BATCH, LENGTH, HIDDEN), 4, f", num_heads = {HEADS}, rotary_embedding_dim = 8"),
    ],
)
def test_rotary_embedding(interleaved, positions, shape, pairs, attributes):
    call = f"com.microsoft.RotaryEmbedding<interleaved = {interleaved}{attributes}>(x, at, cos, sin)"
    assert is_built_once(
        check(call, x=normal(*shape), at=np.array(positions), cos=normal(9, pairs), sin=normal(9, pairs))
    )


@pytest.mark.parametrize(
    ("attributes", "more_inputs"),
    [
        ("", ""),
        (", do_rotary = 1", ", cos, sin"),
        (", do_rotary = 1, rotary_interleaved = 1, scale = 0.5", ", cos, sin"),
        (", local_window_size = 2", ""),
        (", softcap = 0.5", ""),
        (", smooth_softmax = 1", ""),
        ("", ", , , , bias, sinks"),
    ],
)
@pytest.mark.parametrize(
    ("length", "past", "totals"),
    [(3, 0, [3, 3]), (1, 5, [6, 4]), (3, 5, [8]), (1, 9, [4, 7])],
    ids=["prompt", "token", "later prompt", "roomy cache"],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(attributes, more_inputs, length, past, totals, packed):
    batch, total = len(totals), max(totals)
    feeds = {name: normal(batch, length, heads * DEPTH) for name, heads in {"q": 6, "k": 2, "v": 2, "qkv": 10}.items()}
    feeds |= {name: normal(batch, 2, past, DEPTH) for name in ("pk", "pv")}
    feeds |= {"last": int32(totals) - 1, "total": int32(total), "cos": normal(12, 8), "sin": normal(12, 8)}
    feeds |= {"bias": normal(batch, 1, length, total), "sinks": normal(6)}
    inputs = f"{'qkv, , ' if packed else 'q, k, v'}, pk, pv, last, total{more_inputs}"
    call = f"com.microsoft.GroupQueryAttention<num_heads = 6, kv_num_heads = 2{attributes}>({inputs})"
    assert is_built_once(check(call, "y, keys, values", **feeds))
