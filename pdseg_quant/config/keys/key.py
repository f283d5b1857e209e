"""What is known of one config key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pdseg_quant.config.rules import Rule

SEGMENTATION = ("segmentation",)
WHOLE_IMAGE = ("classification", "retrieval", "video")  # one result for each image or clip
TASKS = SEGMENTATION + WHOLE_IMAGE

Values = Mapping[str, Any]  # a whole config, by dotted key


class Key(NamedTuple):
    default: Any
    rule: Rule
    meaning: str
    tasks: tuple[str, ...] = TASKS  # in any other, changing it is refused
    task_defaults: Mapping[str, Any] = {}

    def default_for(self, task: str) -> Any:
        return self.task_defaults.get(task, self.default)


def under(group: str, **keys: Key) -> dict[str, Key]:
    return {f"{group}.{name}": key for name, key in keys.items()}


def only_for(tasks: tuple[str, ...], keys: Mapping[str, Key]) -> dict[str, Key]:
    return {name: key._replace(tasks=tasks) for name, key in keys.items()}
