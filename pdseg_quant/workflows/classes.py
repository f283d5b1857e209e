"""What a network's outputs mean. A run settles that once, and from then on its checkpoints say it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from pdseg_quant.config import Config
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.data.records import class_folders, class_names, folders_on_disk

log = logging.getLogger(__name__)

_NAMES, _FOLDERS = "DATASET.CLASS_NAMES", "DATASET.CLASS_FOLDERS"
CLASS_KEYS = (_NAMES, _FOLDERS)
LABEL_KEYS = ("DATASET.LABEL_MAP", "DATASET.IGNORE_INDEX", "DATASET.LABEL_OFFSET")  # how labels are read
_NAMES_SHOWN = 8


def with_own_classes(cfg: Config) -> Config:
    """`cfg` with the names and class folders that its data has now written into it."""
    return with_overrides(cfg, {_NAMES: class_names(cfg), _FOLDERS: class_folders(cfg)})


def with_classes_of(trained: Config, cfg: Config, source: object) -> Config:
    """`cfg` with the classes of a model that stays as `trained` left it.

    DATASET.CLASS_NAMES may rename a class, but may not move a name to another.
    """
    theirs, given = trained.DATASET.CLASS_NAMES, cfg.DATASET.CLASS_NAMES
    places = {name: index for index, name in enumerate(theirs)}
    if given and theirs and given != theirs:
        moved = any(name in places and name != theirs[index] for index, name in enumerate(given))
        outcome = "which are used instead of" if moved else "which are renamed to"
        log.warning(f"{source} was trained with {_NAMES} {_listed(theirs)}, {outcome} {_listed(given)}.")
        given = [] if moved else given
    names, present = given or theirs, folders_on_disk(cfg)
    folders = cfg.DATASET.CLASS_FOLDERS or ([] if {*present} <= {*names} else trained.DATASET.CLASS_FOLDERS)
    if folders and (renamed := _renamed(folders, present)):
        log.warning(
            f"{source} knows no class folder '{renamed[1]}', and '{renamed[0]}' is gone, so the one is taken "
            f"for the other. If that is wrong, set {_FOLDERS}."
        )
        folders = [renamed[1] if folder == renamed[0] else folder for folder in folders]
    elif folders and not cfg.DATASET.CLASS_FOLDERS and {*present}.isdisjoint(folders):
        log.warning(
            f"{source} was trained on the class folders {_listed(folders)}. Those here, {_listed(present)}, "
            f"are taken in that order. If that is wrong, set {_FOLDERS}."
        )
        folders = []
    return with_overrides(cfg, {_NAMES: names, _FOLDERS: folders})


def with_classes_to_learn(earlier: Config, cfg: Config, source: object) -> Config:
    """`cfg` with its classes, for more training of a model that `earlier` trained.

    Class folders keep their numbers, and data without names keeps the model's. Otherwise the labels say
    what the outputs come to mean, so the data's names hold.
    """
    known, present = earlier.DATASET.CLASS_FOLDERS, folders_on_disk(cfg)
    same_folders = present and ({*present} <= {*known} or _renamed(known, present))
    if same_folders and not (cfg.DATASET.CLASS_NAMES or cfg.DATASET.CLASS_FOLDERS):
        return with_own_classes(with_classes_of(earlier, cfg, source))
    cfg = with_own_classes(cfg)
    then, now = earlier.DATASET.CLASS_NAMES, cfg.DATASET.CLASS_NAMES
    if then and now and then != now:
        log.warning(f"{source} was trained with {_NAMES} {_listed(then)}, but this run has {_listed(now)}.")
    return cfg if now else with_overrides(cfg, {_NAMES: then})


def _renamed(known: Sequence[str], present: Sequence[str]) -> tuple[str, str] | None:
    """The old and the new name, if one folder is gone and one has come."""
    gone, new = {*known} - {*present}, {*present} - {*known}
    return (gone.pop(), new.pop()) if len(gone) == len(new) == 1 else None


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return f"[{', '.join(names[:_NAMES_SHOWN])}{more}]"
