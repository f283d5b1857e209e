"""The colours of CVAT's mask exports: `labelmap.txt`, or for CamVid and Cityscapes `label_colors.txt`."""

from __future__ import annotations

import re

from pdseg_quant.data.formats.base import BACKGROUND_NAMES, IGNORE, VOID_COLOUR, Classes, Folder
from pdseg_quant.data.lists import PADDING, read_lines
from pdseg_quant.data.masks import PALETTE, as_key, value_of
from pdseg_quant.errors import UserError

_COLOUR = r"(?P<colour>\d{1,3}[\s,;]+\d{1,3}[\s,;]+\d{1,3})"
_LINES = {
    "labelmap.txt": (rf"(?P<name>.+?)\s*:\s*{_COLOUR}?\s*:[^:]*:[^:]*", "cat:250,50,83::"),
    "label_colors.txt": (rf"{_COLOUR}[\s,;]+(?P<name>.+)", "250 50 83 cat"),
}


def classes(folder: Folder) -> Classes | None:
    """In the file's order. Where exports of several tasks lie together, the later ones add their classes."""
    if not (files := folder.named(*_LINES)):
        return None
    by_colour: dict[int, str] = {}
    for path in files:
        (pattern, example), place = _LINES[path.name.lower()], 0
        for number, line in enumerate(read_lines(path), 1):
            line = line.replace('"', "").strip(PADDING)
            row = re.fullmatch(pattern, line)
            if not line or line.startswith("#") or not (row or place or re.search(_COLOUR, line)):
                continue
            rgb = [*map(int, re.findall(r"\d+", row["colour"]))] if row and row["colour"] else None
            if not row or max(rgb or [0]) > 255 or place > IGNORE:
                raise UserError(f"{path}, line {number}: expected a class and its colour, as in `{example}`.")
            colour, place = value_of(rgb or PALETTE[place].tolist()), place + 1
            if by_colour.setdefault(colour, row["name"]) != row["name"]:
                raise UserError(
                    f"{path}, line {number}: {row['name']} has the colour of {by_colour[colour]} "
                    f"({as_key(colour)}), so masks cannot tell them apart. Change it, and export again."
                )
        if not place:
            raise UserError(
                f"{path} has no class with its colour, as in `{example}`. Correct it, or move it away."
            )
    if by_colour.get(VOID_COLOUR, "").lower() == "ignored":  # the outline of VOC's objects
        del by_colour[VOID_COLOUR]
    if 0 not in by_colour and not any(name.lower() in BACKGROUND_NAMES for name in by_colour.values()):
        by_colour = {0: "background"} | by_colour
    return Classes.of_colours(by_colour, files[0])
