"""Prints docs/config.md."""

from __future__ import annotations

from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.keys.key import TASKS
from pdseg_quant.config.yaml_file import MAX_CONFIG_BYTES

_INTRODUCTION = f"""\
# Config reference

<!-- Made by: python -m pdseg_quant.config.reference > docs/config.md -->

A setting comes from the defaults below, then the `--cfg` file, then the `KEY VALUE` pairs that end a command.

- Sizes are **(width, height)**.
- Keys ignore letter case, and may be nested or dotted. An unknown key is an error that names the nearest one.
- Text that spells a Python literal is that literal, as in `(512, 512)` or `1e-4`. Nothing is ever executed.
- In `train_quant`, `QUANT.LR` and `QUANT.NUM_EPOCHS` replace the file's `SOLVER` values, so one file serves
  both trainings. A `SOLVER` override on the command line replaces both.
- A config is UTF-8 YAML of at most {MAX_CONFIG_BYTES // 1024} KB.
- Legacy's `SLIM` keys may only keep their defaults.
"""


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for group in dict.fromkeys(map(_group, KEYS)):
        lines += [f"## {group or 'Top level'}\n", "| Key | Default | Meaning |", "|-|-|-|"]
        lines += [*(_row(name) for name in KEYS if _group(name) == group), ""]
    return "\n".join(lines)


def _group(name: str) -> str:
    return name.partition(".")[0] if "." in name else ""


def _row(name: str) -> str:
    key = KEYS[name]
    notes = [key.meaning]
    if "one of" in key.rule.expects:
        notes.append(f"{key.rule.expects.capitalize()}.")
    if key.tasks != TASKS:
        notes.append(f"For {', '.join(key.tasks)}.")
    defaults = [f"`{key.default!r}`", *(f"{task}: `{value!r}`" for task, value in key.task_defaults.items())]
    return f"| `{name.removeprefix(f'{_group(name)}.')}` | {'; '.join(defaults)} | {' '.join(notes)} |"


if __name__ == "__main__":
    print(reference_page(), end="")
