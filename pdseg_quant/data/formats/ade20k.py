"""The classes of ADE20K's scene parsing set, where 0 is unlabelled and the first class is 1."""

from __future__ import annotations

import re

from pdseg_quant.data.formats.base import IGNORE, Classes, Folder, numbered
from pdseg_quant.data.formats.tables import read_numbered_names
from pdseg_quant.errors import UserError

_CLASSES = 150


def classes(folder: Folder) -> Classes | None:
    own = [path for path in folder.pictures if re.match(r"ADE_(train|val)_\d{8}", path.name)]
    if any(path.stem.endswith("_seg") for path in own):
        raise UserError(
            f"{folder.root} is the full ADE20K, whose masks encode thousands of classes, and the limit is "
            f"{IGNORE}. Use its scene parsing set, ADEChallengeData2016."
        )
    if files := folder.named("objectinfo150.txt", "objectinfo150.csv"):
        source, names = str(files[0]), read_numbered_names(files[0], "name", "idx")
    elif own:
        source, names = "ADE20K", {value: f"class_{value}" for value in range(1, _CLASSES + 1)}
    else:
        return None
    ordered, places = numbered({value - 1: name for value, name in names.items() if value}, source)
    return Classes(ordered, source, {0: IGNORE} | {value + 1: place for value, place in places.items()})
