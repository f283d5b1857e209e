"""Prints docs/config.md."""

from __future__ import annotations

from itertools import groupby

from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.keys.key import TASKS, Key
from pdseg_quant.config.yaml_file import MAX_CONFIG_BYTES

_INTRODUCTION = f"""\
# Config reference

<!-- Made by: python -m pdseg_quant.config.reference > docs/config.md -->

A setting comes from the defaults below, then the `--cfg` file, then the `KEY VALUE` pairs that end a command.

- Sizes are **(width, height)**.
- Keys ignore letter case, and may be nested or dotted. An unknown key is an error.
- Text that spells a Python literal is that literal, as in `(512, 512)` or `1e-4`. Nothing is ever executed.
- A `SOLVER` override on the command line also replaces `QUANT.LR` or `QUANT.NUM_EPOCHS`.
- A config is UTF-8 YAML of at most {MAX_CONFIG_BYTES // 1024} KB.
"""


def reference_page() -> str:
    sections: dict[str, list[str]] = {}
    for name in sorted(KEYS, key=_place):
        sections.setdefault(_section(name), []).append(name)
    lines = [_INTRODUCTION]
    for title, names in sections.items():
        lines += [f"## {title}\n", "| Key | Default | Meaning |", "|-|-|-|"]
        lines += [*(_row(list(alike)) for _, alike in groupby(names, lambda name: KEYS[name].meaning)), ""]
    return "\n".join(lines)


def _place(name: str) -> list[int]:
    """The keys of all tasks come first. The others follow, by task."""
    tasks = KEYS[name].tasks
    return [] if tasks == TASKS else [TASKS.index(task) for task in tasks]


def _section(name: str) -> str:
    if (tasks := KEYS[name].tasks) != TASKS:
        return f"Only for {', '.join(tasks)}"
    return name.partition(".")[0] if "." in name else "Top level"


def _row(names: list[str]) -> str:
    """One row for neighbouring keys that share their meaning."""
    defaults = [_default(KEYS[name]) for name in names]
    shown = defaults if len(set(defaults)) > 1 else defaults[:1]
    return f"| {', '.join(f'`{name}`' for name in names)} | {', '.join(shown)} | {KEYS[names[0]].meaning} |"


def _default(key: Key) -> str:
    """The default, the tasks that have another, and the remaining choices."""
    parts = [f"`{key.default!r}`"]
    for value, tasks in groupby(key.task_defaults, key.task_defaults.get):
        parts.append(f"`{value!r}` for {', '.join(tasks)}")
    defaults = [key.default, *key.task_defaults.values()]
    named = [item for value in defaults for item in (value if isinstance(value, list) else [value])]
    if others := [choice for choice in key.rule.choices if choice not in named]:
        parts.append(f"or {', '.join(f'`{choice}`' for choice in others)}")
    return "; ".join(parts)


if __name__ == "__main__":
    print(reference_page(), end="")
