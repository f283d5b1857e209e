"""An entry of QUANT.LAYER_BITS, such as `backbone.layer1=W8A4`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pdseg_quant.config.rules import Rule

_ENTRY = re.compile(r"\s*(.*?)\s*=\s*(?=[WA])(?:W([2-8]))?\s*(?:A([2-8]))?\s*", re.IGNORECASE)


class LayerBits(NamedTuple):
    pattern: str
    weight: int | None  # None: as without this entry
    activation: int | None

    @classmethod
    def parse(cls, entry: Any) -> LayerBits:
        found = _ENTRY.fullmatch(str(entry))
        if found is None:
            raise ValueError(entry)
        pattern, weight, activation = found.groups()
        return cls(pattern, int(weight) if weight else None, int(activation) if activation else None)

    def __str__(self) -> str:
        widths = (("W", self.weight), ("A", self.activation))
        return f"{self.pattern}=" + "".join(f"{letter}{bits}" for letter, bits in widths if bits)


LAYER_BITS = Rule(
    "PATTERN=W4A8, PATTERN=W4 or PATTERN=A8, with 2 to 8 bits", lambda entry: str(LayerBits.parse(entry))
)
