"""`class_dict.csv`, which gives each class its colour in DeepGlobe and many other sets on Kaggle."""

from __future__ import annotations

from pdseg_quant.data.formats.base import Classes, Folder
from pdseg_quant.data.formats.tables import read_table, whole_number
from pdseg_quant.data.masks import value_of
from pdseg_quant.errors import UserError

_COLUMNS = ("name", "r", "g", "b")


def classes(folder: Folder) -> Classes | None:
    """In the file's order."""
    if not (files := folder.named("class_dict.csv", "class_dict_seg.csv")):
        return None
    path, places = files[0], []
    by_colour: dict[int, str] = {}
    for line, cells in read_table(path):
        titles = [cell.lower() for cell in cells]
        if set(titles) >= set(_COLUMNS):
            places = [titles.index(title) for title in _COLUMNS]
        elif places and not cells[0].startswith("#"):
            name, *levels = (cells[place] if place < len(cells) else "" for place in places)
            rgb = [level for level in map(whole_number, levels) if level is not None and level <= 255]
            if not name or len(rgb) < 3 or by_colour.setdefault(value_of(rgb), name) != name:
                raise UserError(
                    f"{path}, line {line}: expected a class and its own colour, as in cat,250,50,83."
                )
    if not by_colour:
        raise UserError(
            f"{path} has no class under a header of name, r, g and b. Correct it, or move it away."
        )
    return Classes.of_colours(by_colour, path)
