"""Recurrent operators. `check` makes two calls, so the state that lasts between them is judged too."""

import numpy as np
import pytest
from tflite_files import Graph, Op, Tensor, const, floats, integers, result, variable, weights, write
from tflite_judges import check, run_ferrule, run_micro

pytestmark = pytest.mark.judges

BATCH, FEATURES, CELLS, TANH = 2, 3, 5, 4
F32 = np.float32


def lstm_weights(coupled=False, peepholes=False, width=None):
    def gates(*shape, count=4):
        return [None if coupled else weights(*shape), *(weights(*shape) for _ in range(count - 1))]

    projection = [weights(width, CELLS), weights(width)] if width else [None] * 2
    peeps = gates(CELLS, count=3) if peepholes else [None] * 3
    return [*gates(CELLS, FEATURES), *gates(CELLS, width or CELLS), *peeps, *gates(CELLS), *projection]


def lstm_state(width=None):
    return [variable((BATCH, width or CELLS)), variable((BATCH, CELLS))]


def sequence(time_major, features=FEATURES):
    return floats(*((4, BATCH) if time_major else (BATCH, 4)), features)


def rnn_weights():
    return [weights(CELLS, FEATURES), weights(CELLS, CELLS), weights(CELLS), variable((BATCH, CELLS))]


@pytest.mark.parametrize("form", [{}, {"coupled": True, "peepholes": True}, {"peepholes": True, "width": 4}])
@pytest.mark.parametrize("normalized", [False, True])
def test_lstm(form, normalized):
    norms = [weights(CELLS) if normalized and (gate or "coupled" not in form) else None for gate in range(4)]
    inputs = [*lstm_weights(**form), *lstm_state(form.get("width")), *norms]
    options = {"fusedActivationFunction": TANH, "cellClip": 0.6, "projClip": 0.4}
    check(Op("LSTM", [floats(BATCH, FEATURES), *inputs[: 23 if normalized else 19]], None, "LSTM", **options))
    options["timeMajor"] = normalized
    inputs.insert(0, sequence(normalized))
    check(Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, None, "UnidirectionalSequenceLSTM", **options))


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("auxiliary", ["none", "alone", "weighted"])
def test_bidirectional(time_major, auxiliary):
    second = [None if auxiliary == "none" else sequence(time_major)]
    extra = [weights(CELLS, FEATURES) if auxiliary == "weighted" else None for _ in range(8)]
    options = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": time_major}
    outputs = [F32] * (1 if time_major else 2)
    inputs = [sequence(time_major), *lstm_weights(), *lstm_weights(), *lstm_state(), *lstm_state(), *second, *extra]
    check(Op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTM", **options))
    if auxiliary == "alone" and not time_major:
        return  # There LiteRT's RNN, unlike its LSTM, never reads the second sequence.
    inputs = [sequence(time_major), *rnn_weights(), *rnn_weights(), *second, *extra[:2]]
    check(Op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, "BidirectionalSequenceRNN", **options))


def test_rnn():
    check(Op("RNN", [floats(BATCH, FEATURES), *rnn_weights()], None, "RNN", fusedActivationFunction=1))
    inputs = [sequence(False), *rnn_weights()]
    check(Op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, None, "SequenceRNN", fusedActivationFunction=TANH))


def test_svdf():
    inputs = [floats(BATCH, FEATURES), weights(6, FEATURES), weights(6, 4), weights(3), variable((BATCH, 24))]
    check(Op("SVDF", inputs, None, "SVDF", rank=2, fusedActivationFunction=1))


def int8(*shape, scale):
    return const(integers(*shape, low=-127, high=127, dtype=np.int8), scale=scale)


def test_integer_svdf():
    x = Tensor(int8(BATCH, 9, scale=1).array, scale=0.02, zero=5)
    over_time = const(integers(16, 4, low=-9000, high=9000, dtype=np.int16), scale=1e-4)
    state = variable((BATCH, 64), np.int16, scale=4e-4)
    inputs = [x, int8(16, 9, scale=0.005), over_time, const(integers(8) * 999, scale=4e-8), state]
    outputs = [result(np.int8, scale=0.04, zero=-9)]
    check(Op("SVDF", inputs, outputs, "SVDF", rank=2, fusedActivationFunction=1), judge=run_micro)


@pytest.mark.parametrize(("dtype", "unit", "zero"), [(np.int8, 2**-7, 3), (np.int16, 2**-15, 0)])
def test_integer_lstm(dtype, unit, zero):
    x = Tensor(integers(BATCH, 30, 7, low=-0.9 / unit, high=0.9 / unit, dtype=dtype), scale=3 * unit, zero=-zero)
    bias_type = np.int32 if dtype == np.int8 else np.int64
    inputs = [x, *(int8(9, size, scale=0.004) for size in [7] * 4 + [9] * 4), None, None, None]
    inputs += [const(integers(9, dtype=bias_type) * 99, scale=0.012 * unit) for _ in range(4)]
    inputs += [
        None,
        None,
        variable((BATCH, 9), dtype, scale=unit, zero=zero),
        variable((BATCH, 9), np.int16, scale=2**-13),
    ]
    outputs = [result(dtype, scale=unit, zero=zero)]
    options = {"fusedActivationFunction": TANH, "cellClip": 1.5}
    op = Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs + [None] * 4, outputs, "UnidirectionalSequenceLSTM", **options)
    check(op, judge=run_micro)


def test_integer_lstms_may_share_weights():
    x = Tensor(integers(BATCH, 5, 7, dtype=np.int8), scale=0.02)
    shared = [x, *(int8(9, size, scale=0.004) for size in [7] * 4 + [9] * 4), None, None, None]
    shared += [*(const(integers(9), scale=1e-4) for _ in range(4)), None, None]

    def lstm():
        state = [variable((BATCH, 9), np.int8, scale=2**-7), variable((BATCH, 9), np.int16, scale=2**-13)]
        inputs, outputs = shared + state + [None] * 4, [result(np.int8, scale=2**-7)]
        kind = "UNIDIRECTIONAL_SEQUENCE_LSTM"
        return Op(kind, inputs, outputs, "UnidirectionalSequenceLSTM", fusedActivationFunction=TANH)

    ops = [lstm(), lstm()]
    ((first, second),) = run_ferrule(write(Graph(ops, outputs=[op.outputs[0] for op in ops])), [[x.array]])
    assert first.any()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("peepholes", [False, True])
@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_integer_lstm_forms(coupled, peepholes, projected, normalized):
    """TFLite Micro has only the plain form. LiteRT misplaces its peepholes if a projection changes the width."""
    cells, width, unit = 12, 6 if projected and not peepholes else 12, 2**-7

    def gates(make, count=4):
        return [None if coupled else make(), *(make() for _ in range(count - 1))]

    def int16(low):
        return const(integers(cells, low=low, high=30000, dtype=np.int16), scale=2**-15)

    inputs = [Tensor(integers(BATCH, 5, 7, low=-99, high=99, dtype=np.int8), scale=3 * unit, zero=-3)]
    inputs += [*gates(lambda: int8(cells, 7, scale=0.003)), *gates(lambda: int8(cells, width, scale=0.003))]
    inputs += gates(lambda: int16(-30000), 3) if peepholes else [None] * 3
    inputs += gates(lambda: const(integers(cells) * (10**6 if normalized else 99), scale=1e-5))
    inputs += [int8(width, cells, scale=0.003), const(integers(width) * 99, scale=1e-5)] if projected else [None] * 2
    inputs += [variable((BATCH, width), np.int8, scale=unit, zero=3), variable((BATCH, cells), np.int16, scale=2**-12)]
    inputs += gates(lambda: int16(9000)) if normalized else [None] * 4
    between = [result(np.int16, scale=2**-11 * (1 + gate / 8)) for gate in range(4)]
    between.append(result(np.int8, scale=unit, zero=-5 if projected else 3))
    options = {"fusedActivationFunction": TANH, "cellClip": 1.5, "projClip": 0.3}
    outputs = [result(np.int8, scale=unit, zero=3)]
    check(
        Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "UnidirectionalSequenceLSTM", between, **options), steps=1
    )
