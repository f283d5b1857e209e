"""Size expressions as integer arithmetic in a file, on the sides of its input.

Reading an inner tensor's shape would be shorter, but a second reader keeps the kernels around it from fusing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from pdseg_quant.graph.sizes import Atom, Dim, Expr

_KINDS = {"quotient": "div", "max": "max", "min": "min"}


class SizeWriter:
    """Each value is an integer vector of length 1, and is written once."""

    def __init__(
        self,
        side: Callable[[str], str],
        constant: Callable[[Sequence[int]], str],
        binary: Callable[[str, str, str], str],
        concat: Callable[[Sequence[str]], str],
    ) -> None:
        """`side` gives batch, height or width. `binary` takes add, mul, div, max or min."""
        self._side, self._constant, self._binary, self._concat = side, constant, binary, concat
        self._written: dict[object, str] = {}

    def vector(self, *sizes: Dim) -> str:
        if not any(isinstance(size, Expr) for size in sizes):
            return self._constant(sizes)
        return (
            self._once(sizes, lambda: self._concat([*map(self._value, sizes)]))
            if sizes[1:]
            else self._value(sizes[0])
        )

    def _once(self, key: object, write: Callable[[], str]) -> str:
        if key not in self._written:
            self._written[key] = write()
        return self._written[key]

    def _value(self, size: Dim) -> str:
        if not isinstance(size, Expr):
            return self._constant([size])
        if size.denominator > 1:  # rounded down; the numerator is never negative
            return self._once(size, lambda: self._fold("div", size * size.denominator, size.denominator))
        return self._once(
            size,
            lambda: reduce(
                lambda a, b: self._binary("add", a, b), (self._term(*term) for term in size.terms)
            ),
        )

    def _term(self, product: Sequence[Atom], factor: Dim) -> str:
        parts = [*map(self._atom, product), *([self._value(factor)] if factor != 1 or not product else [])]
        return reduce(lambda a, b: self._binary("mul", a, b), parts)

    def _atom(self, atom: Atom) -> str:
        if not atom.operands:
            return self._once(atom, lambda: self._side(atom.kind))
        if atom.kind == "floor":
            return self._value(atom.operands[0])
        return self._once(atom, lambda: self._fold(_KINDS[atom.kind], *atom.operands))

    def _fold(self, kind: str, a: Dim, b: Dim) -> str:
        return self._binary(kind, self._value(a), self._value(b))
