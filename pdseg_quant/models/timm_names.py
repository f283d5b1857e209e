"""Where each tensor of a timm network belongs in ours."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.models.backbones.mobilenet_v2 import STAGES
from pdseg_quant.models.backbones.residual import BLOCKS_BY_DEPTH, has_bottlenecks
from pdseg_quant.models.classifier import RESNETS

_NORM_TENSORS = {"weight": "weight", "bias": "bias", "running_mean": "_mean", "running_var": "_variance"}
# For each of timm's stages, whether each block has a gate.
_V3_GATES = {
    "mobilenet_v3_large": ((0,), (0, 0), (1, 1, 1), (0, 0, 0, 0), (1, 1), (1, 1, 1)),
    "mobilenet_v3_small": ((1,), (0, 0), (1, 1, 1), (1, 1), (1, 1, 1)),
}

_Pairs = Iterator[tuple[str, str]]  # timm's name, our layer path


def layer_paths(network: str) -> dict[str, str]:
    """From timm's names to ours, for one of the CLASSIFIERS."""
    if network in RESNETS:
        return dict(_resnet(RESNETS[network], network.endswith("_vd")))
    return dict(_mobilenet_v2() if network == "mobilenet_v2" else _mobilenet_v3(network))


def _resnet(depth: int, vd: bool) -> _Pairs:
    if vd:
        for index, norm in enumerate(("conv1.1", "conv1.4", "bn1")):
            yield from _conv_norm(f"conv1.{3 * index}", norm, f"backbone.stem.{index}")
    else:
        yield from _conv_norm("conv1", "bn1", "backbone.stem")
    places = [(stage, block) for stage, count in enumerate(BLOCKS_BY_DEPTH[depth]) for block in range(count)]
    for index, (stage, block) in enumerate(places):
        timm = f"layer{stage + 1}.{block}"
        ours = f"backbone.blocks.{index}" if vd else f"backbone.stages.{stage}.{block}"
        for conv in range(3 if has_bottlenecks(depth) else 2):
            yield from _conv_norm(f"{timm}.conv{conv + 1}", f"{timm}.bn{conv + 1}", f"{ours}.convs.{conv}")
        if block == 0 and (stage > 0 or has_bottlenecks(depth)):
            first, shortcut = (1, "shortcut.project") if vd else (0, "shortcut")  # after vd's pooling
            yield from _conv_norm(
                f"{timm}.downsample.{first}", f"{timm}.downsample.{first + 1}", f"{ours}.{shortcut}"
            )
    yield from _biased("fc", "fc")


def _mobilenet_v2() -> _Pairs:
    yield from _conv_norm("conv_stem", "bn1", "backbone.stem")
    for stage, (_, _, count, _) in enumerate(STAGES):
        for block in range(count):
            yield from _inverted(stage, block, f"backbone.stages.{stage}.{block}")
    yield from _conv_norm("conv_head", "bn2", "summary.widen")
    yield from _biased("classifier", "fc")


def _mobilenet_v3(network: str) -> _Pairs:
    yield from _conv_norm("conv_stem", "bn1", "backbone.stem")
    stages = _V3_GATES[network]
    places = [(stage, *block) for stage, gates in enumerate(stages) for block in enumerate(gates)]
    for index, (stage, block, gated) in enumerate(places):
        ours = f"backbone.blocks.{index}"
        yield from _inverted(stage, block, ours)
        if gated:
            yield from _biased(f"blocks.{stage}.{block}.se.conv_reduce", f"{ours}.gate.squeeze")
            yield from _biased(f"blocks.{stage}.{block}.se.conv_expand", f"{ours}.gate.excite")
    yield from _conv_norm(f"blocks.{len(stages)}.0.conv", f"blocks.{len(stages)}.0.bn1", "backbone.widen")
    yield from _biased("conv_head", "summary.widen")
    yield from _biased("classifier", "fc")


def _inverted(stage: int, block: int, ours: str) -> _Pairs:
    timm = f"blocks.{stage}.{block}"
    convs = {"conv_dw": "depthwise", "conv_pw": "project"}
    if stage > 0:
        convs = {"conv_pw": "expand", "conv_dw": "depthwise", "conv_pwl": "project"}
    for number, (conv, part) in enumerate(convs.items(), start=1):
        yield from _conv_norm(f"{timm}.{conv}", f"{timm}.bn{number}", f"{ours}.{part}")


def _conv_norm(conv: str, norm: str, ours: str) -> _Pairs:
    yield f"{conv}.weight", f"{ours}.conv.weight"
    for theirs, own in _NORM_TENSORS.items():
        yield f"{norm}.{theirs}", f"{ours}.norm.{own}"


def _biased(timm: str, ours: str) -> _Pairs:
    for tensor in ("weight", "bias"):
        yield f"{timm}.{tensor}", f"{ours}.{tensor}"
