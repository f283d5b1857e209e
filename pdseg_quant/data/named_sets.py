"""The pairs of a data set that is known by its layout, such as Cityscapes, and has no file list."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pdseg_quant.config.named_sets import Pairs
from pdseg_quant.errors import UserError


def named_pairs(
    patterns: Iterable[Pairs], root: Path, read_lines: Callable[[Path], Iterable[str]]
) -> Iterator[tuple[Path, Path]]:
    """Each image with its mask, matched by name. The data check reports those that are missing."""
    for image, mask, listed in patterns:
        if listed:
            names = [name for line in read_lines(root / listed) if (name := line.strip())]
        else:
            folder, ending = image.split("{}")
            found = (path for depth in ("*", "*/*") for path in (root / folder).glob(depth + ending))
            files = (path.relative_to(root / folder) for path in found if not path.name.startswith("."))
            names = sorted(file.as_posix().removesuffix(ending) for file in files)
        if not names:
            raise UserError(
                f"There is no image like {root / image.format('*')}. Correct dataset_root "
                "(DATASET.DATA_DIR); data sets are not downloaded."
            )
        yield from ((root / image.format(name), root / mask.format(name)) for name in names)
