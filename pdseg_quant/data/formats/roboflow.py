"""The classes of Roboflow's mask export: each split has a `_classes.csv` of pixel values and names."""

from __future__ import annotations

from pdseg_quant.data.formats.base import Classes, Folder, numbered
from pdseg_quant.data.formats.tables import read_numbered_names
from pdseg_quant.errors import UserError


def classes(folder: Folder) -> Classes | None:
    if not (files := folder.named("_classes.csv")):
        return None
    names: dict[int, str] = {}
    for path in files:
        for value, name in read_numbered_names(path, "class( ?name)?", "pixel[ _]?value").items():
            if names.setdefault(value, name) != name:
                raise UserError(
                    f"{path} calls the value {value} {name!r}, but another _classes.csv calls it "
                    f"{names[value]!r}. Export all splits from one version of the project."
                )
    ordered, label_map = numbered({0: "background"} | names, files[0])
    return Classes(ordered, files[0], label_map)
