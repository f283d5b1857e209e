"""Networks from TensorFlow keep their channels last, and transpose around every convolution."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pdseg_quant.graph.core import Node
from pdseg_quant.graph.draft import Draft

CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)  # from NCHW to NHWC, and back


def sink_transpose(draft: Draft, node: Node) -> Node | None:
    """Have a node work before the channels are moved last. That move then cancels with the one back."""
    sources = [draft.nodes.get(name) for name in node.inputs]
    moved = [
        each is not None and (each.op, each.attrs.get("perm")) == ("transpose", CHANNELS_LAST)
        for each in sources
    ]
    if not any(moved) or len(draft.shapes[node.name]) != 4 or (attrs := _with_channels_first(node)) is None:
        return None
    if not all(
        is_moved or _is_plain_constant(draft, each) for is_moved, each in zip(moved, sources, strict=True)
    ):
        return None
    inputs = [each.inputs[0] if each.op == "transpose" else _turned(draft, each) for each in sources if each]
    inner = draft.add(f"{node.name}.planar", node.op, inputs, **attrs)
    return replace(node, op="transpose", inputs=(inner,), attrs={"perm": CHANNELS_LAST})


def _with_channels_first(node: Node) -> dict[str, Any] | None:
    attrs = dict(node.attrs)
    match node.op:
        case "concat" | "slice":
            return attrs | {"axis": CHANNELS_LAST[attrs["axis"]]}
        case "reduce_mean" | "reduce_sum" | "reduce_max":
            return {"axes": tuple(sorted(CHANNELS_LAST[axis] for axis in attrs["axes"]))}
        case "pad":
            return attrs | {
                end: tuple(attrs[end][axis] for axis in CHANNELS_FIRST) for end in ("before", "after")
            }
    return attrs if node.operator.formula else None


def _is_plain_constant(draft: Draft, node: Node | None) -> bool:
    return node is not None and node.op == "constant" and node.params["value"] not in draft.parameters


def _turned(draft: Draft, constant: Node) -> str:
    value = draft.weights[constant.params["value"]]
    return draft.constant(
        constant.name, value.reshape((1,) * (4 - value.ndim) + value.shape).transpose(CHANNELS_FIRST)
    )
