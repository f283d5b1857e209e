"""Every operator among quantized convs, on the real runtimes, against the simulation."""

from functools import lru_cache

import numpy as np
import pytest
from support.op_graphs import SIZE, written

from pdseg_quant import UserError
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.graph.resampling import ROUNDINGS
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 3, *SIZE[::-1])).astype(np.float32)
NUMBERS = {"slope": 0.3, "offset": 0.4, "alpha": 0.7, "exponent": 3.0, "low": -0.5, "high": 0.8}
NUMBERS |= {"scale": 1.5, "bias": 0.25, "approximate": False}
WINDOW = {"strides": (2, 2), "pads": (0, 0, 1, 1)}
CONV = {"strides": (1, 1), "pads": (0,) * 4, "dilations": (1, 1), "groups": 1}
DECONV = CONV | {"strides": (2, 2), "output_padding": (0, 0)}


def step(op, *inputs, params=None, **attrs):
    """Inputs are counted back from the last step; the first conv's result is [N, 8, 12, 16]."""
    return op, inputs or (-1,), attrs, params or {}


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def elementwise(op):
    own = {name: NUMBERS[name] for name in OPERATORS[op].attrs}
    positive = [step("abs"), step("scale", scale=1.0, bias=0.5)]
    if op in ("log", "sqrt"):
        return [*positive, step(op)]
    if op in ("add", "sub", "mul", "div", "maximum", "minimum"):
        return [*positive, step(op, -3, -1)]
    return [step(op, **own)]


def resize(mode, op="resize", **attrs):
    return [step(op, mode=mode, **{"align_corners": False, "size": (17, 27), **attrs})]


def pad(mode):
    return [step("pad", before=(0, 0, 1, 2), after=(0, 0, 3, 1), mode=mode)]


def affine(count):
    return {"scale": normal(count), "offset": normal(count)}


def batch_norm(count):
    statistics = {"mean": normal(count), "variance": 1 + normal(count) ** 2}
    return step("batch_norm", params=affine(count) | statistics, epsilon=1e-5, momentum=None)


JOINED = [step("conv", params={"weight": normal(8, 8, 1, 1)}, **CONV), step("concat", -2, -1, axis=1)]
TO_TOKENS = [step("reshape", shape=(0, 8, -1)), step("transpose", perm=(0, 2, 1))]
TO_IMAGE = [step("transpose", perm=(0, 2, 1)), step("reshape", shape=(0, 8, 12, 16))]
CASES = {
    **{op: elementwise(op) for op, operator in OPERATORS.items() if operator.formula},
    "gelu by tanh": [step("gelu", approximate=True)],
    "scaled hard_swish": [step("hard_swish"), step("scale", scale=0.6, bias=-0.3)],
    "constant": [("constant", (), {}, {"value": normal(1, 8, 1, 16)}), step("add", -2, -1)],
    **{
        f"constant {op}": [("constant", (), {}, {"value": normal(*shape)}), step(op, -1, -2)]
        for op, shape in (("sub", (1, 1, 1, 1)), ("mul", (1, 8, 1, 1)))
    },
    "zeros": [step("scale", scale=0.01, bias=-50.0), step("relu"), step("add", -3, -1)],
    "maximum of integers": [JOINED[0], step("maximum", -2, -1)],
    "conv": [step("conv", params={"weight": normal(8, 1, 3, 3)}, **CONV | WINDOW | {"groups": 8})],
    "conv_transpose": [
        step("conv_transpose", params={"weight": normal(8, 5, 2, 2), "bias": normal(5)}, **DECONV)
    ],
    "grouped_conv_transpose": [
        step("grouped_conv_transpose", params={"weight": normal(8, 2, 3, 3)}, **DECONV | {"groups": 2})
    ],
    "linear": [*TO_TOKENS, step("linear", params={"weight": normal(8, 8), "bias": normal(8)}), *TO_IMAGE],
    "linear in floats": [step("linear", params={"weight": normal(16, 8), "bias": normal(8)}), step("tanh")],
    "matmul": [step("transpose", perm=(0, 1, 3, 2)), step("matmul", -2, -1)],
    "batch_norm": [step("abs"), batch_norm(8)],
    "batch_norm of integers": [step("relu6"), batch_norm(8)],
    "group_norm": [step("group_norm", params=affine(8), epsilon=1e-5, groups=2)],
    "layer_norm": [*TO_TOKENS, step("layer_norm", params=affine(8), epsilon=1e-5, axis=2), *TO_IMAGE],
    "layer_norm of rows": [step("layer_norm", params=affine(16), epsilon=1e-5, axis=3)],
    **{f"{op} {axis}": [step(op, axis=axis)] for op in ("softmax", "log_softmax") for axis in (1, 3)},
    "max_pool": [step("max_pool", kernel=(3, 3), ceil_mode=False, **WINDOW)],
    "avg_pool": [step("avg_pool", kernel=(3, 3), ceil_mode=False, exclusive=True, **WINDOW)],
    "avg_pool with its padding": [
        step("avg_pool", kernel=(3, 3), ceil_mode=False, exclusive=False, **WINDOW | {"pads": (1,) * 4})
    ],
    "avg_pool of a pad": [
        *pad("zeros"),
        step("avg_pool", kernel=(3, 3), ceil_mode=False, exclusive=True, **WINDOW | {"pads": (0,) * 4}),
    ],
    "adaptive_avg_pool": [step("adaptive_avg_pool", bins=(5, 3))],
    "global pool": [step("adaptive_avg_pool", bins=(1, 1))],
    "avg_pool to a few values": [
        step("slice", axis=1, start=0, stop=3, step=1),
        step("avg_pool", kernel=(11, 15), ceil_mode=False, exclusive=True, **WINDOW | {"pads": (0,) * 4}),
    ],
    "mean of zero": [
        step("reduce_mean", axes=(3,)),
        step("sub", -2, -1),
        step("adaptive_avg_pool", bins=(1, 1)),
        step("add", -4, -1),
    ],
    **{
        f"{op} {axes}": [step(op, axes=axes)]
        for op in ("reduce_mean", "reduce_sum", "reduce_max")
        for axes in ((1,), (2, 3))
    },
    "reduce_max of floats": [step("tanh"), step("reduce_max", axes=(1,))],
    "argmax": [step("argmax", axis=1)],
    **{f"resize {mode}": resize(mode) for mode in ("nearest", "bilinear")},
    **{f"resize {way}": resize("nearest", rounding=way, coordinates="half_pixel") for way in ROUNDINGS},
    "resize asymmetric": resize("bilinear", coordinates="asymmetric"),
    "resize pytorch": resize("bilinear", coordinates="pytorch_half_pixel"),
    "resize by factor": [
        step("resize", mode="bilinear", align_corners=False, factor=(1.3, 1.7), by_factor=True)
    ],
    "resize by factor from the corner": [
        step(
            "resize",
            mode="bilinear",
            align_corners=False,
            coordinates="asymmetric",
            factor=(1.3, 1.7),
            by_factor=True,
        )
    ],
    "cubic_resize": resize("bicubic", "cubic_resize", cubic_coefficient=-0.75),
    "cubic_resize aligned": resize("bicubic", "cubic_resize", cubic_coefficient=-0.5, align_corners=True),
    "shuffle": [
        step("reshape", shape=(0, 2, 4, 12, 16)),
        step("transpose", perm=(0, 2, 1, 3, 4)),
        step("reshape", shape=(0, 8, 12, 16)),
    ],
    "slice": [step("slice", axis=1, start=2, stop=7, step=1)],
    "slice by steps": [step("slice", axis=3, start=1, stop=16, step=2)],
    "gather": [step("gather", params={"indices": np.array([5, 0, 3, 3])}, axis=1, length=8)],
    "gather all": [step("gather", params={"indices": np.roll(np.arange(8), 3)}, axis=1, length=8)],
    "expand": [step("slice", axis=2, start=0, stop=1, step=1), step("expand", shape=(1, 8, 5, 16))],
    **{f"pad {mode}": pad(mode) for mode in ("zeros", "reflect", "edge", "wrap")},
    "concat": [step("relu"), step("concat", -2, -1, axis=1)],
    "concat of tokens": [
        *TO_TOKENS,
        step("slice", axis=1, start=0, stop=16, step=1),
        step("concat", -1, -2, axis=1),
        step("linear", params={"weight": normal(8, 8)}),
        step("transpose", perm=(0, 2, 1)),
        step("reshape", shape=(0, 8, 13, 16)),
    ],
    "concat, then an activation": [*JOINED, step("sigmoid")],
    "concat of rows, then a shift": [
        step("concat", -1, -1, axis=2),
        ("constant", (), {}, {"value": normal(1, 8, 1, 1)}),
        step("add", -2, -1),
    ],
    "leaky_relu of floats": [
        step(
            "layer_norm",
            params={"scale": np.full(16, 3, "f"), "offset": np.zeros(16, "f")},
            epsilon=1e-5,
            axis=3,
        ),
        step("slice", axis=1, start=1, stop=7, step=1),
        step("leaky_relu", slope=0.3),
    ],
    "concat of rows": [step("tanh"), step("concat", -1, -2, axis=2), step("relu")],
    "concat, then a norm": [*JOINED, batch_norm(16), step("relu")],
    "concat for a norm and a conv": [
        *JOINED,
        batch_norm(16),
        step("conv", -2, params={"weight": normal(16, 16, 1, 1)}, **CONV),
        step("add", -2, -1),
    ],
}
MOVES = (
    "shuffle",
    "slice",
    "slice by steps",
    "gather",
    "max_pool",
    "pad zeros",
    "pad reflect",
    "resize nearest",
)
# Runtimes fuse or reorder these neighbours, and have done so wrongly.
PAIRS = (
    "hard_sigmoid + sigmoid",
    "leaky_relu + tanh",
    "constant mul + global pool",
    "shuffle + clip",
    "concat + avg_pool with its padding",
    "batch_norm of integers + avg_pool",
    "batch_norm + concat",
    "group_norm + avg_pool with its padding",
    "concat, then an activation",
)
NOT_IN_MNN = ("cubic_resize", "cubic_resize aligned", *(f"resize {way}" for way in ROUNDINGS))


def network(names, last_conv=True):
    """A branch for each case or pair. The output has the results of all, and `ends` says where each stops."""
    nodes, weights, rng = [], {}, np.random.default_rng(1)

    def add(name, op, inputs, attrs, params):
        weights.update({f"{name}.{role}": array for role, array in params.items()})
        nodes.append(Node(name, op, (*inputs,), attrs, {role: f"{name}.{role}" for role in params}))
        return name

    def conv(name, x, filters, kernel=1, **attrs):
        channels = infer_shapes(Graph(3, (*nodes,), (x,), weights).computing([x]), SIZE)[x][1]
        weight = rng.normal(0, channels**-0.5 / kernel, (filters, channels, kernel, kernel)).astype(
            np.float32
        )
        return add(name, "conv", [x], CONV | attrs, {"weight": weight})

    rows = []
    for name in names:
        chain = [conv(f"{name}/first", INPUT, 8, 2, strides=(2, 2))]
        for op, inputs, attrs, params in (each for case in name.split(" + ") for each in CASES[case]):
            chain.append(add(f"{name}/{len(chain)}", op, [chain[back] for back in inputs], attrs, params))
        last = conv(f"{name}/last", chain[-1], 4) if last_conv else chain[-1]
        rows.append(add(name, "reshape", [last], {"shape": (0, -1)}, {}))
    graph = Graph(3, (*nodes, Node("all", "concat", (*rows,), {"axis": 1})), ("all",), weights, SIZE)
    shapes = infer_shapes(graph, SIZE)
    return graph, np.cumsum([shapes[name][1] for name in names])[:-1]


@lru_cache(2)
def prepared(names, target, last_conv=True):
    graph, ends = network(names, last_conv)
    if target:
        settings = QuantSettings(target_name=target, layer_bits=("/=W7",))  # right without VNNI too
        graph = calibrate(place_quantizers(graph, settings), [IMAGES], method="minmax")
    return freeze(graph), ends, np.split(Simulator(graph)(IMAGES), ends, 1)


def errors_in(name, target, cases, folder, last_conv=True, least_deviation=0):
    """By case, the file's RMS error over the simulation's deviation. Those that it refuses are left out."""
    if name == "litert":
        pytest.importorskip("ai_edge_litert")
    refused = {"mnn": NOT_IN_MNN, "litert": ("erf",)}.get(name, ())
    names = tuple(case for case in cases if not {*case.split(" + ")}.intersection(refused))
    frozen, ends, expected = prepared(names, target, last_conv)
    settings = {"QUANT__TARGET": "litert"} if name == "litert" else {}
    runtime = written(frozen, name, folder, TASK="retrieval", **settings)[0]
    found = np.split(runtime.load(1)(IMAGES), ends, 1)
    return {
        case: np.sqrt(np.mean((a - b) ** 2)) / max(b.std(), least_deviation)
        for case, a, b in zip(names, found, expected, strict=True)
    }


def errors_of_each(name, target, cases, folder, **options):
    """LiteRT gets a file for each case. It rounds all branches onto one grid, where faint ones are lost."""
    parts = [[case] for case in cases if case != "erf"] if name == "litert" else [cases]
    return {case: e for part in parts for case, e in errors_in(name, target, part, folder, **options).items()}


def wrong(errors, target, tolerance=0.03):
    return {case: error for case, error in errors.items() if not error < (tolerance if target else 1e-3)}


def test_the_cases_hold_every_operator():
    assert {op for steps in CASES.values() for op, *_ in steps} == OPERATORS.keys() - {
        *("input", "dropout", "quantize", "opaque")
    }


FILES = [("mnn", "arm"), ("onnx", "arm"), ("openvino", "x86"), ("paddle", "x86"), ("litert", "litert")]
MORE_FILES = [("onnx", "x86"), ("mnn", "x86"), *((name, "") for name in ("mnn", "openvino", "paddle"))]


@pytest.mark.parametrize(
    ("name", "target"), [*FILES, *(pytest.param(*each, marks=pytest.mark.slow) for each in MORE_FILES)]
)
def test_a_file_computes_each_operator(tmp_path, name, target):
    errors = errors_of_each(name, target, CASES, tmp_path)
    assert not wrong(errors, target)
    assert errors["clip"] < 0.005  # its limits lie between the steps of its input's grid


@pytest.mark.parametrize(("name", "target"), FILES + MORE_FILES)
def test_a_file_computes_the_operators_behind_its_last_layer(tmp_path, name, target):
    """There, nothing rounds their results."""
    cases = (*PAIRS, "batch_norm of integers", "matmul", "global pool")
    assert not wrong(errors_of_each(name, target, cases, tmp_path, last_conv=False), target)


@pytest.mark.slow
@pytest.mark.parametrize("last_conv", [True, False])
@pytest.mark.parametrize(("name", "target"), FILES + MORE_FILES)
def test_a_file_computes_pairs_of_operators(tmp_path, name, target, last_conv):
    """Run it after upgrading a runtime. An argmax turns ties into gross errors, and an exp can overflow."""
    shapes = infer_shapes(network(CASES, last_conv=False)[0], SIZE)
    firsts = [case for case in CASES if shapes[f"{case}/{len(CASES[case])}"] == shapes[f"{case}/first"]]
    pairs = np.random.default_rng(0).permutation(
        [f"{a} + {b}" for a in firsts for b in CASES if b not in ("argmax", "exp")]
    )
    errors = {}
    for part in pairs[:400].reshape(-1, 20).tolist():
        errors |= errors_in(name, target, part, tmp_path, last_conv, 1e-3)  # some pairs give a constant
    # A second operator enlarges what a tie moves. LiteRT also rounds all branches onto one coarse grid.
    assert not wrong(errors, target, 0.15 if name == "litert" else 0.06)


@pytest.mark.parametrize(("name", "target"), FILES + MORE_FILES)
def test_a_softplus_does_not_overflow(tmp_path, monkeypatch, name, target):
    monkeypatch.setitem(CASES, "large", [step("scale", scale=100.0, bias=0.0)])
    assert not wrong(errors_in(name, target, ["large + softplus"], tmp_path), target)


def test_mnn_keeps_the_limits_of_a_clip_whose_result_is_moved(tmp_path):
    errors = errors_in("mnn", "x86", ["clip + pad zeros"], tmp_path, last_conv=False)
    assert errors["clip + pad zeros"] < 0.005


@pytest.mark.parametrize("case", NOT_IN_MNN)
def test_mnn_refuses_what_it_would_compute_wrongly(tmp_path, case):
    with pytest.raises(UserError, match=rf"'{case}/1' cannot be written for MNN.*resize"):
        written(network([case])[0], "mnn", tmp_path, TASK="retrieval")


@pytest.mark.parametrize("name", ["onnx", "openvino"])
def test_moving_data_adds_no_casts(tmp_path, name):
    (runtime,) = written(prepared(MOVES, "x86")[0], name, tmp_path, TASK="retrieval")
    kernels = runtime.kernels(IMAGES)
    assert (kernels.integer_layers, kernels.float_layers) == (2 * len(MOVES), [])
    assert kernels.casts <= 1 + len(MOVES)  # the image, and each branch's result
