"""Put the fast kernels into a finished Program. It is already differentiated, so they need no gradient rules.

Images stay with their channels last from one such kernel to the next. An op that no rule replaces keeps
Paddle's kernel, and gets its images back as NCHW.
"""

from __future__ import annotations

import math

from pdseg_quant import paddle_api
from pdseg_quant.paddle_api import Operation, Program
from pdseg_quant.programs.cpu import layer_rules, pointwise_rules, rounding_rules
from pdseg_quant.programs.cpu.rewriter import Rewriter, is_image, kind_of

_RULES = layer_rules.RULES | pointwise_rules.RULES | rounding_rules.RULES
# Paddle's kernels for these, and for their gradients, give the same in any order of the axes.
_ORDERLESS = {"abs", "clip", "divide", "hardsigmoid", "scale", "sigmoid", "subtract"}


def lower(program: Program) -> None:
    rewriter, ops, replaced = Rewriter(), program.global_block().ops, set()
    with paddle_api.building(program):
        for op in ops:
            if kind_of(op) in ("data", "combine"):
                continue  # a list of tensors is dealt with by the op that reads it
            with paddle_api.inserting_before(op):
                rule = _RULES.get(kind_of(op))
                if (results := rule(op, rewriter) if rule else None) is None:
                    _keep(op, rewriter)
                    continue
            for old, new in zip(op.results(), results, strict=False):
                if new is not None:
                    old.replace_all_uses_with(new)
            replaced.add(op.id())
    for op in reversed(ops):
        is_spare = op.id() in replaced or kind_of(op) in ("abs", "combine", "split", "full", "full_int_array")
        if is_spare and all(result.use_empty() for result in op.results()):
            op.erase()


def _keep(op: Operation, rewriter: Rewriter) -> None:
    operands = op.operands_source()
    if (
        kind_of(op).removesuffix("_grad") in _ORDERLESS
        and any(map(rewriter.is_last, operands))
        and all(is_image(x) or math.prod(x.shape) == 1 for x in operands)
    ):
        rewriter.read_as(op, last=True)
        for result in filter(is_image, op.results()):
            rewriter.mark_last(result)
        return
    rewriter.read_as(op, last=False)
    for operand in operands:
        if operand.initialized() and kind_of(source := operand.get_defining_op()) == "combine":
            with paddle_api.inserting_before(source):
                rewriter.read_as(source, last=False)
