"""Reading a config file, and telling it from other tools' configs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from pdseg_quant.errors import UserError

MAX_CONFIG_BYTES = 256 * 1024
_BYTES_PER_VALUE = 2  # no file holds more values than this allows, unless aliases multiply them
_NAME_LISTS = ("CLASS_NAMES", "CLASS_FOLDERS")
_PADDLECLAS = {"Global", "Arch"}


def read_settings(path: Path, last_wins: bool = False) -> dict[Any, Any]:
    """With `last_wins` a key may be given twice, as it is in some of PaddleSeg's own configs."""
    return parse_settings(read_at_most(path, MAX_CONFIG_BYTES, "config", "Check --cfg."), path, last_wins)


def read_at_most(path: Path, limit: int, kind: str, advice: str) -> bytes:
    """A larger file is refused, without being read whole."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"Cannot read the {kind} {path}: {error.strerror}. {advice}") from None
    if len(content) > limit:
        size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} KB"
        raise UserError(f"{path} is over {size}, the limit for a {kind}. {advice}")
    return content


def parse_settings(content: bytes, path: Path, last_wins: bool = False) -> dict[Any, Any]:
    most_values = max(len(content), MAX_CONFIG_BYTES) // _BYTES_PER_VALUE
    try:
        _check_tree(root := yaml.compose(content, yaml.SafeLoader), path, most_values, last_wins)
        settings = root and yaml.SafeLoader("").construct_document(root)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{path} is not UTF-8 text (at byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{path}{line}: {error.problem}. Write `KEY: value` with an ASCII colon and space, "
            "indent with spaces, and put single quotes around text that has a backslash or a colon."
        ) from None
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not a usable YAML file: {error}.") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path} holds no settings. A config has lines such as `BATCH_SIZE: 4`.")
    if _PADDLECLAS & settings.keys() and not {"Deploy", "train_dataset"} & settings.keys():
        raise UserError(
            f"{path} is a PaddleClas config. pdseg-quant reads PaddleSeg's; docs/migration.md says where to "
            "start instead."
        )
    return settings


def _keep_as_typed(names: yaml.Node) -> None:
    """YAML would read the names 007, 1.10 and no as 7, 1.1 and False."""
    for name in names.value if isinstance(names, yaml.SequenceNode) else ():
        if isinstance(name, yaml.ScalarNode):
            name.tag = "tag:yaml.org,2002:str"


def _check_tree(root: yaml.Node | None, path: Path, most_values: int, last_wins: bool) -> None:
    """Refuse a key given twice, of which YAML would drop the first, and aliases that multiply without end."""
    pending = [root]
    for _ in range(most_values):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            node.tag = node.tag.replace("python/tuple", "seq")  # as some of PaddleSeg's configs write a size
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                # A deploy.yaml has both PaddleSeg 2.x's `Deploy` and legacy's `DEPLOY`.
                name = key.value if key.value == "Deploy" else str(key.value).upper()
                line = key.start_mark.line + 1
                if name in lines and not last_wins:
                    raise UserError(f"{path} sets {key.value} on lines {lines[name]} and {line}. Keep one.")
                lines[name] = line
                if name.endswith(_NAME_LISTS):
                    _keep_as_typed(value)
                pending.append(value)
        if len(pending) > most_values:
            break
    raise UserError(f"{path} expands to over {most_values:,} values, the limit for a config.")
