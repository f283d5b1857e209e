"""The end of a network."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.shapes import infer_shapes, symbolic_shapes
from pdseg_quant.graph.simplify import join_moves
from pdseg_quant.graph.sizes import HEIGHT, WIDTH

UPSAMPLING = {"mode": "bilinear", "align_corners": True}  # of scores that are smaller than the image

_DECISIONS = ("argmax", "softmax", "log_softmax", "sigmoid")
_FAINT = 1e-6  # keeps the logarithm of a probability finite


def without_final_softmax(graph: Graph) -> Graph:
    """Losses and scores are taken on what goes into a model file's softmax. Export keeps the softmax."""
    last = graph.by_name()[graph.outputs[0]]
    if last.op != "softmax":
        return graph
    nodes = tuple(node for node in graph.nodes if node is not last)
    return replace(graph, nodes=nodes, outputs=(last.inputs[0], *graph.outputs[1:]))


def class_scores(graph: Graph) -> Graph:
    """The first output as scores on axis 1, whichever way a model file ends.

    An argmax and a sigmoid are dropped, since the scores decide the same. A softmax stays, as the last node.
    """
    shapes, nodes, name = symbolic_shapes(graph), graph.by_name(), graph.outputs[0]
    axis: int | None = None  # where the classes are in the tensor `name`, if a dropped node has told
    softmax: Node | None = None
    node = nodes.get(name)
    while node and (
        node.op in _DECISIONS or (node.op in ("transpose", "reshape") and _is_decided(node, nodes))
    ):
        if node.op in ("argmax", "softmax", "log_softmax"):
            axis = node.attrs["axis"]
        elif node.op == "transpose" and axis is not None:
            axis = node.attrs["perm"][axis]
        elif node.op == "reshape" and axis is not None:
            break
        softmax = node if node.op == "softmax" else softmax
        name, node = node.inputs[0], nodes.get(node.inputs[0])
    draft = Draft(shapes[INPUT])
    draft.nodes, draft.shapes, draft.weights = nodes, shapes, graph.weights
    shape = shapes[name]
    if len(shape) == 4 and (axis == 3 or (axis is None and _has_channels_last(graph, name))):
        name = draft.add("classes_first", "transpose", [name], perm=(0, 3, 1, 2))
    elif len(shape) == 1 or (len(shape) == 3 and axis is None):  # one score, with no axis of its own
        name = draft.reshape("one_score", name, (shape[0], 1, *shape[1:]))
    if softmax:
        del draft.nodes[softmax.name]
        name = draft.put(replace(softmax, inputs=(name,), attrs={"axis": 1}))
    elif draft.shapes[name][1] == 1 and _is_probability(draft.nodes.get(name), nodes):
        # A sigmoid that is resized afterwards cannot be dropped, so it is undone.
        sides = (
            draft.add("odds", "scale", [name], scale=sign, bias=_FAINT + (sign < 0)) for sign in (1.0, -1.0)
        )
        name = draft.add("logit", "sub", [draft.add("log_odds", "log", [side]) for side in sides])
    return draft.graph(draft.rewrite(join_moves, [name]))


def _is_decided(node: Node | None, nodes: dict[str, Node]) -> bool:
    """Whether this only moves the result of an argmax, a softmax or a sigmoid."""
    while node and node.op in ("transpose", "reshape"):
        node = nodes.get(node.inputs[0])
    return node is not None and node.op in _DECISIONS


def _is_probability(node: Node | None, nodes: dict[str, Node]) -> bool:
    while node and node.operator.within_range:
        node = nodes.get(node.inputs[0])
    return node is not None and node.op in ("sigmoid", "hard_sigmoid")


def _has_channels_last(graph: Graph, name: str) -> bool:
    """Whether a transpose has put them there, and nothing since has moved an axis."""
    nodes = graph.by_name()
    node = nodes.get(name)
    while node and (node.operator.formula or node.op in ("linear", "layer_norm", "softmax", "concat")):
        node = nodes.get(node.inputs[0])
    return node is not None and node.attrs.get("perm") == (0, 2, 3, 1)


def with_two_classes(graph: Graph) -> Graph:
    """One logit x as the scores [0, x], whose softmax is [1 - sigmoid(x), sigmoid(x)]."""
    score = graph.outputs[0]
    background = Node("background_score", "scale", (score,), {"scale": 0.0, "bias": 0.0})
    scores = Node("class_scores", "concat", (background.name, score), {"axis": 1})
    return replace(graph, nodes=(*graph.nodes, background, scores), outputs=(scores.name,))


def flat_scores(graph: Graph) -> Graph:
    """Scores of [N, K, 1, 1], as a global pool leaves them, as [N, K]."""
    shape = symbolic_shapes(graph)[graph.outputs[0]]
    if set(shape[2:]) != {1}:
        return graph
    return _ending_in(graph, "flat_scores", "reshape", shape=(0, shape[1]))


def per_pixel_scores(graph: Graph, size: tuple[int, int]) -> Graph:
    """The first head alone, at the image's size, with a score for every class."""
    graph = graph.computing(graph.outputs[:1])
    shapes = infer_shapes(graph, size)
    output = shapes[graph.outputs[0]]
    if output[2:] != shapes[INPUT][2:]:
        sides = graph.size[::-1] if graph.size else (HEIGHT, WIDTH)
        graph = _ending_in(graph, "full_size_scores", "resize", **UPSAMPLING, size=sides)
    return with_two_classes(graph) if output[1] == 1 else graph


def _ending_in(graph: Graph, name: str, op: str, **attrs: Any) -> Graph:
    """With one more node on the scores. A final softmax stays last."""
    scores = without_final_softmax(graph)
    nodes = [Node(name, op, scores.outputs[:1], attrs)]
    if scores is not graph:
        nodes.append(replace(graph.by_name()[graph.outputs[0]], inputs=(name,)))
    return replace(graph, nodes=(*scores.nodes, *nodes), outputs=(nodes[-1].name,))
