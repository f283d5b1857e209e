"""Prints docs/config.md."""

from __future__ import annotations

from itertools import groupby

from pdseg_quant.config.keys import KEYS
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
    for group, names in groupby(KEYS, lambda name: name.partition(".")[0] if "." in name else ""):
        lines += [f"## {group or 'Top level'}\n", "| Key | Default | Meaning |", "|-|-|-|"]
        for name in names:
            default, rule, meaning = KEYS[name]
            choices = f" {rule.expects.capitalize()}." if "one of" in rule.expects else ""
            lines.append(f"| `{name.removeprefix(f'{group}.')}` | `{default!r}` | {meaning}{choices} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page(), end="")
