"""What `init` learns from reading a data set: its sizes, its bands, its classes and its label map."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pdseg_quant.data.check.census import Census, as_setting, classes_in, is_identity
from pdseg_quant.data.check.inspection import on_threads
from pdseg_quant.data.decoding import Picture
from pdseg_quant.data.formats.base import IGNORE, NAME_FILES, Classes, Folder, Item, Layout, read_names
from pdseg_quant.data.images import pixels_of, read_picture, what_is_lost
from pdseg_quant.data.masks import Labelling, as_key, count_values, lined_up
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.data.records import in_class_order
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

_SHOWN = 5
_MOST_VALUES = 257  # kept of a mask; a photograph in its place would have millions


@dataclass
class Found:
    """What reading one item showed."""

    item: Item
    error: str | None = None
    size: Size = (0, 0)  # upright; a clip's is not read
    depth: tuple[int, str] = (3, "uint8")  # the bands, and their type
    lost: str | None = None  # what reading it as RGB drops, or why it cannot be
    fits_rgb: bool = True
    moments: np.ndarray | None = None  # by band: the count, the mean and the variance
    values: dict[int, int] = field(default_factory=dict)  # the mask's pixels by stored value
    palette: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    found: list[Found]  # those that can be used; a class is now its number
    image_type: str
    class_names: list[str]
    label_map: dict[int, int] | None = None

    @property
    def sizes(self) -> list[Size]:
        return [found.size for found in self.found]

    @property
    def labelling(self) -> Labelling:
        return Labelling(len(self.class_names), IGNORE, tuple(self.class_names), self.label_map)


def survey(folder: Folder, layout: Layout) -> Survey:
    stated = layout.classes
    labelling = (
        Labelling(IGNORE, IGNORE, tuple(stated.names), stated.label_map) if stated else Labelling(IGNORE)
    )
    read = [found for _, found in on_threads(lambda item: _read(item, layout.task, labelling), layout.items)]
    image_type = _image_type([found for found in read if not found.error])
    usable = _usable(read)
    if layout.task != "segmentation":
        return _with_class_numbers(Survey(usable, image_type, []), folder, stated)
    census = Census(IGNORE)
    for found in usable:
        census.add(found.values, found.palette)
    if stated:
        return Survey(usable, image_type, stated.names, _stated_map(stated, census, usable))
    names = next(map(read_names, folder.named(*NAME_FILES)), [])
    return Survey(usable, image_type, *_likeliest_classes(census, names, usable[0].item.label))


def band_statistics(samples: Sequence[Found]) -> tuple[np.ndarray, np.ndarray]:
    """Each band's mean and standard deviation, over all pixels that have data."""
    counts, means, variances = np.stack([found.moments for found in samples if found.moments is not None], 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    mean = (shares * means).sum(axis=0)
    return mean, np.sqrt((shares * (variances + (means - mean) ** 2)).sum(axis=0))


def drawn_mask(item: Item, picture: Picture) -> np.ndarray:
    assert callable(item.label)
    return lined_up(item.label(picture.upright_size), picture, f"The annotation of {item.image}")


def _read(item: Item, task: str, labelling: Labelling) -> Found:
    found = Found(item)
    try:
        if task == "video":
            ClipReader(1).open(item.image).verify()
            return found
        picture = read_picture(item.image)
        _measure(found, picture)
        if isinstance(item.label, Path):
            values, found.palette = labelling.read_stored(item.label, picture)
        elif callable(item.label):
            values = drawn_mask(item, picture)
        else:
            return found
        found.values = dict(list(count_values(values).items())[:_MOST_VALUES])
    except UserError as error:
        found.error = str(error)
    return found


def _measure(found: Found, picture: Picture) -> None:
    found.size = picture.upright_size
    if picture.is_plain:
        return
    try:
        pixels_of(picture, "rgb")
        found.lost = what_is_lost(picture, "rgb")
    except UserError as error:
        found.lost, found.fits_rgb = str(error), False
    if picture.pages_left_out:
        return
    bands = pixels_of(picture, "bands")
    found.depth, found.moments = (bands.shape[2], picture.samples().dtype.name), np.zeros((3, bands.shape[2]))
    for index, band in enumerate(bands.transpose(2, 0, 1)):
        if (known := band[np.isfinite(band)]).size:
            found.moments[:, index] = known.size, known.mean(dtype=np.float64), known.var(dtype=np.float64)


def _image_type(read: list[Found]) -> str:
    """`bands` if most images have bands or bits that RGB drops. Those that do not fit get an error."""
    lossy = [found for found in read if found.lost]
    depths = Counter(found.depth for found in lossy if found.moments is not None)
    depth = max(depths, key=depths.__getitem__, default=None)
    alike = [found for found in read if found.moments is not None and found.depth == depth]
    # An alpha channel that only a few images use is a cut-out, not a band.
    if depth and 2 * len(alike) > len(read) and (10 * depths[depth] > len(alike) or depth[1] != "uint8"):
        logger.info("The images have %d bands of %s, and the network gets them as they are.", *depth)
        for found in read:
            if found.moments is None or found.depth != depth:
                found.error = f"{found.item.image} does not have {depth[0]} bands of {depth[1]}, as most do."
        return "bands"
    if 2 * sum(depths.values()) > len(read):
        first, second = ({found.depth: found for found in lossy}[kind] for kind, _ in depths.most_common(2))
        raise UserError(
            f"{first.item.image} has {first.depth[0]} bands of {first.depth[1]}, but {second.item.image} has "
            f"{second.depth[0]} of {second.depth[1]}. Run `init` on one kind of image at a time."
        )
    for found in lossy:
        found.error = None if found.fits_rgb else found.lost
    if lossy := [found for found in lossy if found.fits_rgb]:
        logger.warning("%d images are read only in part, as 8-bit RGB. %s", len(lossy), lossy[0].lost)
    return "rgb"


def _usable(read: list[Found]) -> list[Found]:
    if errors := [found.error for found in read if found.error]:
        shown = "\n  ".join(errors[:_SHOWN] + ["..."] * (len(errors) > _SHOWN))
        if 2 * len(errors) > len(read):
            raise UserError(f"{len(errors)} of the {len(read)} labelled files cannot be used:\n  {shown}")
        logger.warning("Left out %d files that cannot be used:\n  %s", len(errors), shown)
    return [found for found in read if not found.error]


def _with_class_numbers(whole: Survey, folder: Folder, stated: Classes | None) -> Survey:
    names = in_class_order(list({str(found.item.label) for found in whole.found}))
    if len(names) < 2:
        raise UserError(f"Only the class {names[0]} has files that can be used. At least two are needed.")
    if stated:
        return replace(whole, class_names=stated.names)
    numbers = {name: index for index, name in enumerate(names)}
    for found in whole.found:
        found.item = replace(found.item, label=numbers[str(found.item.label)])
    if all(map(str.isdecimal, names)):
        listed = map(read_names, folder.named(*NAME_FILES))
        names = next((own for own in listed if len(own) == len(names)), names)
    return replace(whole, class_names=names)


def _stated_map(stated: Classes, census: Census, usable: list[Found]) -> dict[int, int] | None:
    ids = {value: value for value in (*range(len(stated.names)), IGNORE)}
    label_map, held = stated.label_map or ids, census.pixels.keys()
    if stated.or_ids and held <= ids.keys() and not held <= label_map.keys():
        label_map = ids
    elif stated.or_ids:
        label_map = {value: value for value in held & ids.keys()} | label_map
        label_map = {value: k for value, k in label_map.items() if k != IGNORE or value in held}
    elif IGNORE in held:
        label_map = {IGNORE: IGNORE} | label_map
    for found in usable:
        if unknown := found.values.keys() - label_map.keys():
            raise UserError(
                f"{found.item.label} holds {as_key(min(unknown))!r}, which {stated.source} does not have. "
                "Add that class there, or correct the mask."
            )
    # Without a map, the check would take a lone 255 for the foreground.
    if is_identity(label_map) and census.ignoring_is_plain(len(stated.names)):
        return None
    return label_map


def _likeliest_classes(
    census: Census, names: list[str], example: object
) -> tuple[list[str], dict[int, int] | None]:
    label_map = census.propose(len(names) or None)
    if label_map is None or len(census.pixels) < 2:
        raise UserError(
            f"The masks, such as {example}, hold {'one value only' if label_map else census.obstacle}. "
            "A mask needs one grey level or colour for each class, the same in all, saved as PNG."
        )
    count = classes_in(label_map, IGNORE)
    if len(names) != count and not (len(names) > count and is_identity(label_map)):
        if names:
            logger.warning(
                "The masks have %d classes, so the %d class names are not used.", count, len(names)
            )
        names = [f"class_{index}" for index in range(count)]
    if is_identity(label_map):
        if IGNORE in label_map:
            logger.info("Pixels of value %d are ignored.", IGNORE)
        return names, None
    logger.info("Check that the masks' values get the right classes: %.300s", as_setting(label_map))
    return names, label_map
