"""What the translations of a config's sections share."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from pdseg_quant.config.components import REGISTERED, Faults, arguments_of, checked
from pdseg_quant.config.rules import Rule


class Problems(list[str]):
    """All that cannot be honoured, gathered so that the user hears of it at once."""

    def check(self, rule: Rule, value: Any, place: str) -> Any:
        """The value in its usual form, or None if it is at fault."""
        try:
            return checked(rule, value, place)
        except Faults as faults:
            self.extend(faults.args)
            return None

    def section(self, settings: Mapping[str, Any], name: str) -> dict[str, Any] | None:
        if isinstance(found := settings.get(name), dict):
            return dict(found)
        self.append(
            f"{name} is missing." if found is None else f"{name} must be a mapping, not {found!r:.100}."
        )
        return None


def own_or_as_is(spec: Any, manager: str) -> Any:
    """Mark a component that the user's script has registered. That script has imported PaddleSeg already."""
    registry = getattr(sys.modules.get("paddleseg.cvlibs.manager"), manager, None)
    found = registry.components_dict.get(type_of(spec)) if registry else None
    if found is None or found.__module__.startswith("paddleseg."):
        return spec
    return {"type": REGISTERED, "name": spec["type"], "arguments": arguments_of(spec)}


def type_of(spec: Any) -> str:
    return str(spec.get("type")) if isinstance(spec, dict) else ""
