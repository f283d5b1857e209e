"""Targets: what each kind of device computes with integers. Placement, and so training, follows one.

To add a Target, add an entry to `TARGETS`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from pdseg_quant.errors import UserError

FULL_BITS = 8
# x86 without VNNI adds two uint8 * int8 products in 16 bits: 2 * 255 * 63 fits and 2 * 255 * 127 does not.
SATURATION_SAFE_BITS = 7


@dataclass(frozen=True)
class Target:
    name: str
    formats: tuple[str, ...]  # that it can serve
    default_formats: tuple[str, ...]

    # Grids
    unsigned: bool  # a tensor that is never negative uses all 256 values
    zero_points: bool  # so does any other; if not, its grid is symmetric
    dense_weight_bits: int  # at most; a depthwise layer may always have 8

    # Kernels
    layers: frozenset[str]  # the operators whose weights are integers
    integer_ops: frozenset[str]  # the others that read integers and write them on a grid of their own
    rounds_results: bool  # a layer writes integers; if not, it fuses whatever follows, up to the next layer
    fuses_residuals: bool  # a layer adds a skip connection, which it reads as integers, before it rounds
    float_products: bool  # a matrix product can write floats
    full_integer: bool  # also before the first layer and after the last, where that saves no time on a CPU
    fixed_ranges: Mapping[str, float] = field(default_factory=dict)  # by operator, where its kernel has one


_X86 = Target(
    "x86",
    formats=("paddle", "onnx", "openvino", "mnn"),
    default_formats=("paddle", "onnx"),
    unsigned=True,
    zero_points=False,  # Paddle Inference has none
    dense_weight_bits=SATURATION_SAFE_BITS,
    layers=frozenset({"conv", "conv_transpose", "linear"}),
    integer_ops=frozenset({"add", "mul", "concat", "avg_pool", "adaptive_avg_pool"}),
    rounds_results=True,
    fuses_residuals=False,
    float_products=True,
    full_integer=False,
)
_ARM = replace(
    _X86,
    name="arm",
    formats=("onnx", "mnn"),
    default_formats=("onnx",),
    zero_points=True,
    dense_weight_bits=FULL_BITS,
)
# LiteRT's 8-bit quantization specification. Its `onnx` file is the same model, for a reference.
_LITERT = replace(
    _ARM,
    name="litert",
    formats=("litert", "onnx"),
    default_formats=("litert",),
    integer_ops=_X86.integer_ops
    | {"sub", "scale", "batch_norm", "reduce_mean", "reduce_sum", "matmul", "softmax"}
    | {"relu", "relu6", "clip", "leaky_relu", "elu", "gelu", "hard_swish", "sigmoid", "hard_sigmoid", "tanh"},
    float_products=False,
    full_integer=True,
    fixed_ranges={"sigmoid": 255 / 256, "softmax": 255 / 256, "tanh": 127 / 128},
)
# NVIDIA's recommendations for placing Q/DQ nodes, in TensorRT's Developer Guide.
_TENSORRT = replace(
    _X86,
    name="tensorrt",
    formats=("tensorrt", "onnx"),
    default_formats=("tensorrt",),
    unsigned=False,
    dense_weight_bits=FULL_BITS,
    integer_ops=frozenset({"concat", "avg_pool", "adaptive_avg_pool"}),
    rounds_results=False,
    fuses_residuals=True,
)
# PaddleSlim's: only layers read rounded values. QUANT.SCHEME chooses it.
LEGACY = replace(
    _X86,
    name="legacy",
    unsigned=False,
    dense_weight_bits=FULL_BITS,
    layers=frozenset({"conv", "linear"}),
    integer_ops=frozenset(),
    rounds_results=False,
)

TARGETS = {target.name: target for target in (_X86, _ARM, _LITERT, _TENSORRT)}


def target_named(name: str, scheme: str = "integer") -> Target:
    """The Target that QUANT.TARGET and QUANT.SCHEME choose."""
    return LEGACY if scheme == "legacy" else TARGETS[name]


def check_served(formats: Iterable[str], name: str, scheme: str = "integer") -> None:
    """Raise UserError if a model that is quantized for this Target cannot be written in all of `formats`."""
    target = target_named(name, scheme)
    for wanted in formats:
        if wanted not in target.formats:
            serving = next(other.name for other in TARGETS.values() if wanted in other.formats)
            way = f"QUANT.TARGET {serving}" + " and QUANT.SCHEME integer" * (target is LEGACY)
            raise UserError(
                f"A model that is quantized for the Target {target.name} cannot be written as `{wanted}`, "
                f"whose runtime rounds differently. To get that format, quantize with {way}. Or keep this "
                f"Target, and choose FREEZE.FORMATS from {', '.join(target.formats)}."
            )
