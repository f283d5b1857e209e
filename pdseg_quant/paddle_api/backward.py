"""Reverse-mode differentiation of the Program being built, with Paddle's own gradient rule for each op.

`paddle.static.gradients` of 3.3 lists all ops for each one that it differentiates, which takes minutes on an
HRNet. This is one pass each way. It also tells when a gradient is complete, so that its sum over ranks can
start while the rest is still being computed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from paddle import _C_ops
from paddle.base import core

from pdseg_quant.paddle_api import Operation, Value, is_current_ir, paddle
from pdseg_quant.paddle_api.collectives import ALL_REDUCES, all_reduce

_COMBINE, _SPLIT = "builtin.combine", "builtin.split"  # they pack and unpack lists of tensors
# On a CPU, Paddle 3.3 leaves its scale out of its input's gradient, unless the scale gets a gradient too.
_LAYER_NORM = "pd_op.layer_norm"


def gradients(loss: Value, sources: Sequence[Value]) -> list[Value]:
    """None for a source that the loss does not depend on."""
    found = dict(gradients_as_completed(loss, sources))
    return [found.get(index) for index in range(len(sources))]


def gradients_as_completed(loss: Value, sources: Sequence[Value]) -> Iterator[tuple[int, Value]]:
    """Yield (index, gradient) for each source that has one, as soon as its last op has been appended."""
    program = paddle.static.default_main_program()
    if not is_current_ir(program):
        made = enumerate(paddle.static.gradients(loss, list(sources)))
        yield from ((index, gradient) for index, gradient in made if gradient is not None)
        return
    indices = defaultdict(list)
    for index, source in enumerate(sources):
        indices[source.id].append(index)
    active, path, first_readers = _trace(program.global_block().ops, set(indices))
    parts = {loss.id: [paddle.full_like(loss, 1.0)]}

    def total(value: Value) -> Value | None:
        if not value.initialized() or value.id not in parts:
            return None
        if len(own := parts[value.id]) > 1:
            own[:] = [paddle.add_n(own)]
        return own[0]

    for op in reversed(path):
        for value, gradient in _differentiate(op, total, active):
            parts.setdefault(value.id, []).append(gradient)
        for source in first_readers[op.id()]:
            if (gradient := total(source)) is not None:
                yield from ((index, gradient) for index in indices[source.id])


def _trace(
    ops: Sequence[Operation], sources: set[str]
) -> tuple[set[str], list[Operation], dict[int, list[Value]]]:
    """The ids of the values that vary with the sources, the ops that read those, and by the id of each
    such op, the sources that it is the first to read."""
    active, unread, path, first_readers = set(sources), set(sources), [], defaultdict(list)
    for op in ops:
        if op.name() in (_COMBINE, _SPLIT):
            continue
        read = [x for group in _inputs(op) for x in group if _is_in(x, active)]
        if not read:
            continue
        path.append(op)
        active.update(
            y.id for group in _outputs(op) for y in group if y.initialized() and not y.stop_gradient
        )
        for x in read:
            if x.id in unread:
                unread.remove(x.id)
                first_readers[op.id()].append(x)
    return active, path, first_readers


def _differentiate(
    op: Operation, total: Callable[[Value], Value | None], active: set[str]
) -> list[tuple[Value, Value]]:
    """Append the gradient ops of `op`, and pair each active input with its share."""
    inputs, outputs = _inputs(op), _outputs(op)
    arriving = [[total(y) for y in group] for group in outputs]
    if all(gradient is None for group in arriving for gradient in group):
        return []
    if op.name() in ALL_REDUCES:  # the sum served every rank's loss
        return [(inputs[0][0], all_reduce(arriving[0][0]))]
    if not core.has_vjp(op):
        if core.is_forward_only(op):
            return []
        raise NotImplementedError(f"Paddle has no gradient for {op.name()}.")
    varying = [group for group, has in zip(inputs, op.get_input_grad_semantics(), strict=True) if has]
    skipped = [[not _is_in(x, active) for x in group] for group in varying]
    if all(map(all, skipped)):
        return []
    if op.name() == _LAYER_NORM:
        skipped = [[False] * len(group) for group in skipped]
    # A rule wants a gradient for every output, though few read more than one.
    zeros = []
    for group, own in zip(outputs, arriving, strict=True):
        for index, y in enumerate(group):
            if own[index] is None:
                own[index] = _C_ops.full_like(y, 0.0, y.dtype, core.Place()) if y.initialized() else y
                zeros += [own[index]] if y.initialized() else []
    leaving = core.call_vjp(op, inputs, outputs, arriving, skipped)
    for zero in zeros:
        if zero is not None and zero.use_empty():
            constant = zero.get_defining_op().operand_source(1)
            zero.get_defining_op().erase()
            constant.get_defining_op().erase()
    return [
        (x, gradient)
        for group, own in zip(varying, leaving, strict=False)
        for x, gradient in zip(group, own, strict=False)
        if gradient is not None and _is_in(x, active)
    ]


def _inputs(op: Operation) -> list[list[Value]]:
    return [
        x.get_defining_op().operands_source() if x.initialized() and x.is_combine() else [x]
        for x in op.operands_source()
    ]


def _outputs(op: Operation) -> list[list[Value]]:
    return [
        y.first_use().owner().results() if y.initialized() and y.is_combine() else [y] for y in op.results()
    ]


def _is_in(value: Value, ids: set[str]) -> bool:
    return value.initialized() and value.id in ids
