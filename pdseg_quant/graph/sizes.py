"""Size expressions: arithmetic on the image's batch, height and width.

An `Expr` behaves as a number does, so one shape rule serves known and unknown sizes alike. It is a
polynomial in a canonical form, and whatever turns out to be constant comes back as a plain number.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

_LONGEST_TEXT = 4000


class UnknownSize(Exception):
    """The answer depends on the image's size in a way that no expression states."""


@dataclass(frozen=True, eq=False)
class Atom:
    """A side of the image, or one of `_FUNCTIONS` of other sizes."""

    kind: str
    operands: tuple[Any, ...] = ()

    @cached_property
    def text(self) -> str:
        text = f"{self.kind}({', '.join(map(str, self.operands))})" if self.operands else self.kind
        if len(text) > _LONGEST_TEXT:
            raise UnknownSize("its size is too long a formula")
        return text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


Product = tuple[Atom, ...]  # in the order of their texts; empty for the constant term


@dataclass(frozen=True, repr=False)
class Expr:
    terms: tuple[tuple[Product, int | Fraction], ...]  # the highest power first

    def __add__(self, other: Any) -> Any:
        return _sum([*self.terms, *_terms(other)])

    def __mul__(self, other: Any) -> Any:
        return _sum((_sorted(a + b), x * y) for a, x in self.terms for b, y in _terms(other))

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        if (quotient := _exact_quotient(self, other)) is None:
            raise UnknownSize("it divides by a size")
        return quotient

    def __rtruediv__(self, other: Any) -> Any:
        raise UnknownSize("it divides by a size")

    def __floordiv__(self, other: Any) -> Any:
        quotient = _exact_quotient(self, other)
        return _atom("quotient", self, other) if quotient is None else math.floor(quotient)

    def __rfloordiv__(self, other: Any) -> Any:
        return _atom("quotient", other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __floor__(self) -> Any:
        whole = _sum((product, math.floor(factor)) for product, factor in self.terms)
        rest = self - whole
        match [(product, factor) for product, factor in _terms(rest) if product]:
            case []:
                return whole
            case [((Atom("floor", (inner,)) as atom,), factor)] if factor.numerator == 1:
                # floor((floor(x) + c) / d) is floor((x + floor(c)) / d), so chained strides stay one term.
                shift = math.floor(rest / factor - _sum([((atom,), 1)]))
                return whole + math.floor((inner + shift) * factor)
        return whole + _atom("floor", rest)

    def __ceil__(self) -> Any:
        denominator = self.denominator
        return math.floor(self + Fraction(denominator - 1, denominator))

    def __lt__(self, other: Any) -> bool:
        raise UnknownSize("it compares sizes")

    __gt__ = __le__ = __ge__ = __lt__
    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return " + ".join(
            "*".join([str(factor)] * (factor != 1 or not product) + [atom.text for atom in product])
            for product, factor in self.terms
        )

    @property
    def denominator(self) -> int:
        return math.lcm(*(factor.denominator for _, factor in self.terms))

    @cached_property
    def sides(self) -> frozenset[str]:
        """Those of the image that it depends on."""
        atoms = (atom for product, _ in self.terms for atom in product)
        return frozenset().union(
            *(sides_in(atom.operands) if atom.operands else {atom.kind} for atom in atoms)
        )


Dim = Any  # an int, or an Expr with whole values
Shape = tuple[Dim, ...]


def largest(a: Dim, b: Dim) -> Dim:
    return _atom("max", a, b) if isinstance(a - b, Expr) else (a if a - b > 0 else b)


def smallest(a: Dim, b: Dim) -> Dim:
    return _atom("min", a, b) if isinstance(a - b, Expr) else (b if a - b > 0 else a)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are known to be unequal."""
    return not isinstance(a - b, Expr) and a != b


def exactly(number: float) -> Fraction:
    """The fraction that a float32 such as 0.7 stands for."""
    near = Fraction(number).limit_denominator(4096)
    return near if math.isclose(near, number, rel_tol=2e-7) else Fraction(number)


def sides_in(value: Any) -> frozenset[str]:
    """The image's sides that a size, or any nesting of tuples and mappings of them, depends on."""
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return frozenset().union(*map(sides_in, value))
    return value.sides if isinstance(value, Expr) else frozenset()


def image_sides(shape: Shape) -> dict[str, Dim]:
    """What `evaluate` puts in, for images of this NCHW shape."""
    return dict(zip(SIDES, (shape[0], *shape[2:]), strict=True))


def evaluate(value: Any, sides: Mapping[str, Dim]) -> Any:
    """A size, or any nesting of tuples and mappings of them, with `sides` put in for the image's."""
    if isinstance(value, tuple):
        return tuple(evaluate(item, sides) for item in value)
    if isinstance(value, Mapping):
        return {key: evaluate(item, sides) for key, item in value.items()}
    if not isinstance(value, Expr):
        return value

    def of(atom: Atom) -> Any:
        return _FUNCTIONS[atom.kind](*evaluate(atom.operands, sides)) if atom.operands else sides[atom.kind]

    return _plain(sum(factor * math.prod(map(of, product)) for product, factor in value.terms))


def to_json(value: Any) -> Any:
    if isinstance(value, Expr):
        terms = [
            [str(factor), *([atom.kind, *to_json(atom.operands)] for atom in product)]
            for product, factor in value.terms
        ]
        return {"sum": terms}
    return [to_json(item) for item in value] if isinstance(value, tuple) else value


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return sum(
            math.prod(
                (_atom(kind, *from_json(operands)) for kind, *operands in atoms), start=Fraction(factor)
            )
            for factor, *atoms in value["sum"]
        )
    return tuple(map(from_json, value)) if isinstance(value, list) else value


def _atom(kind: str, *operands: Any) -> Expr:
    return Expr((((Atom(kind, operands),), 1),))


def _terms(value: Any) -> tuple[tuple[Product, int | Fraction], ...]:
    if isinstance(value, Expr):
        return value.terms
    return (((), value if isinstance(value, int | Fraction) else _plain(exactly(float(value)))),)


def _sorted(atoms: Iterable[Atom]) -> Product:
    return tuple(sorted(atoms, key=lambda atom: atom.text))


def _plain(number: Any) -> Any:
    return int(number) if isinstance(number, Fraction) and number.denominator == 1 else number


def _sum(terms: Iterable[tuple[Product, int | Fraction]]) -> Any:
    factors: dict[Product, int | Fraction] = {}
    for product, factor in terms:
        factors[product] = factors.get(product, 0) + factor
    kept = [(product, _plain(factor)) for product, factor in factors.items() if factor]
    if not any(product for product, _ in kept):
        return kept[0][1] if kept else 0
    return Expr(tuple(sorted(kept, key=lambda term: (-len(term[0]), [atom.text for atom in term[0]]))))


def _exact_quotient(dividend: Any, divisor: Any) -> Any:
    """Polynomial long division. None if it leaves a remainder."""
    quotient, (leading, scale) = 0, _terms(divisor)[0]
    while dividend != 0:
        product, factor = _terms(dividend)[0]
        rest = list(product)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        step = _sum([(tuple(rest), Fraction(factor) / scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


_FUNCTIONS: dict[str, Any] = {
    "floor": math.floor,
    "quotient": lambda a, b: a // b,
    "max": largest,
    "min": smallest,
}
SIDES = ("batch", "height", "width")
BATCH, HEIGHT, WIDTH = map(_atom, SIDES)
