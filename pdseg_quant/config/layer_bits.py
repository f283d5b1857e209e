"""An entry of QUANT.LAYER_BITS, such as `backbone.layer1=W8A4` or `head=float`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pdseg_quant.config.rules import Rule

FLOAT_BITS = 32
_WIDTHS = re.compile(r"(?=.)(?:W([2-8]))?(?:A([2-8]))?")


class LayerBits(NamedTuple):
    pattern: str
    weight: int | None  # None: as without this entry. FLOAT_BITS: the layer is not quantized.
    activation: int | None

    @classmethod
    def parse(cls, entry: Any) -> LayerBits:
        pattern, written = str(entry).rsplit("=", 1)
        written = written.replace(" ", "").upper()
        if written == "FLOAT":
            return cls(pattern.strip(), FLOAT_BITS, None)
        found = _WIDTHS.fullmatch(written)
        if found is None:
            raise ValueError(entry)
        return cls(pattern.strip(), *(int(bits) if bits else None for bits in found.groups()))

    def __str__(self) -> str:
        widths = "".join(f"{letter}{bits}" for letter, bits in zip("WA", self[1:], strict=True) if bits)
        return f"{self.pattern}={'float' if self.weight == FLOAT_BITS else widths}"


LAYER_BITS = Rule(
    "PATTERN=W4A8, PATTERN=W4 or PATTERN=A8 with 2 to 8 bits, or PATTERN=float",
    lambda entry: str(LayerBits.parse(entry)),
)
