"""Size expressions, against the same arithmetic on Python's numbers."""

import json
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pdseg_quant.graph import sizes
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, UnknownSize, evaluate, largest, smallest

STEPS = {
    "add": lambda x, other, n: x + other,
    "shrink": lambda x, other, n: largest(x - n, 1),
    "product": lambda x, other, n: x * other,
    "stride": lambda x, other, n: (x - 1) // n + 1,
    "quotient": lambda x, other, n: x // other + 1,
    "pad to a multiple": lambda x, other, n: x + (n - x % n) % n,
    "scale": lambda x, other, n: math.ceil(x * Fraction(n, 3)),
    "crop": lambda x, other, n: smallest(x, other),
}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([*STEPS]), st.integers(1, 7)), max_size=4),
    st.integers(1, 500),
    st.integers(1, 500),
)
def test_an_expression_has_the_value_of_its_arithmetic_and_survives_json(steps, height, width):
    size, number = HEIGHT, height
    for name, n in steps:
        size, number = STEPS[name](size, WIDTH, n), STEPS[name](number, width, n)
    assert evaluate(size, {"height": height, "width": width}) == number
    assert sizes.from_json(json.loads(json.dumps(sizes.to_json(size)))) == size


@pytest.mark.parametrize("count", [3, 6, 12])
def test_the_bins_of_an_adaptive_pool_on_a_strided_side(count):
    def ends(height):
        return [(i * ((height - 1) // 32 + 1) + count - 1) // count for i in range(1, count + 1)]

    for height in range(1, 400, 7):
        assert [*evaluate((*ends(HEIGHT),), {"height": height})] == ends(height)


def test_what_is_constant_or_equal_shows_as_such():
    half = (HEIGHT - 1) // 2 + 1
    assert (half - 1) // 2 + 1 == (HEIGHT + 3) // 4
    assert BATCH * (half - 2) * WIDTH * 96 // (BATCH * WIDTH * (half - 2)) == 96
    assert (HEIGHT + 2 - 3) // 1 + 1 == HEIGHT


def test_a_size_cannot_be_compared():
    with pytest.raises(UnknownSize):
        max(HEIGHT, 3)
