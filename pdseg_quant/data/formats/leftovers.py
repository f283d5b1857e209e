"""The files that a layout did not use. Annotations among them mean that the folder was misread."""

from __future__ import annotations

import logging
import re
from pathlib import Path

from pdseg_quant.data.formats.base import MASK_WORD, Folder, Layout, excerpt
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

_SHAPES = {
    suffix: re.compile(pattern, re.IGNORECASE)
    for suffixes, pattern in {
        (".json", ".jsonl", ".ndjson", ".geojson"): r'"(points|polygons?|segmentation|b?box|shapes|regions'
        r'|objects|annotations|coordinates|mask|rle|labels?|class|category)"',
        (".xml",): r"<(object|polygon|polyline|box|mask|annotations?)\b",
        (".csv", ".tsv"): r"\A(.*\n){0,5}.*(rle(?![a-z])|encoded_?pixels|x_?min|bbox|polygon|region_shape)",
        (".txt",): r"\A\s*\S+([ \t,]+[-.\d]+){4,}",
    }.items()
    for suffix in suffixes
}
_UNREAD_PICTURES = (
    ".heic",
    ".heif",
    ".avif",
    ".jfif",
    ".jp2",
    ".jxl",
    ".exr",
    ".dng",
    ".dcm",
    ".nii",
    ".npy",
    ".npz",
)
_NAME_END = re.compile(r'["\t\n\r,;|<>=，]')
_SHORTEST_STEM = 4  # a shorter one, in a file of shapes, is likelier a coordinate than a name


def account_for_the_rest(folder: Folder, layout: Layout | None) -> None:
    """Stop at annotations that would add to or contradict `layout`, and warn of images that it leaves out."""
    items = layout.items if layout else []
    images = {item.image for item in items}
    masks = {item.label for item in items if isinstance(item.label, Path)}
    used = images | masks | (layout.known if layout else frozenset())
    stems = {(image.parent, image.stem) for image in images}
    rest = [path for path in folder.samples if path not in used and (path.parent, path.stem) not in stems]
    has_masks = layout is not None and layout.task == "segmentation"
    if not (layout and layout.listed):
        _check_annotations(folder, used, {image.stem for image in images} if has_masks else None)
        _check_unread_pictures(folder, {image.stem for image in images | masks}, has_masks)
    mask_folders, image_folders = ({path.parent for path in paths} for paths in (masks, images))
    only_images = image_folders - mask_folders
    spare_masks = {
        path
        for path in rest
        if has_masks and path.parent not in only_images and any(map(MASK_WORD.fullmatch, folder.words(path)))
    }
    unlabelled = [path for path in rest if path not in spare_masks]
    if lonely := sorted(path for path in spare_masks if path.parent in mask_folders):
        waiting = next((path for path in unlabelled if path.parent in image_folders), None)
        if waiting and layout and not layout.listed:
            raise UserError(
                f"{len(lonely):,} masks have no image, such as {lonely[0]}, and some images have no mask, "
                f"such as {waiting}. Give an image and its mask the same name, or move the spare masks away."
            )
        logger.warning(
            "Left out %d masks that have no image or no split, such as %s.", len(lonely), lonely[0]
        )
    if unlabelled and layout:
        logger.warning(
            "Left out %d images that have no label or no split, such as %s.", len(unlabelled), unlabelled[0]
        )


def holds_shapes(path: Path) -> bool:
    pattern = _SHAPES.get(path.suffix.lower())
    return bool(pattern and pattern.search(excerpt(path)))


def samples_named(folder: Folder, text: str, shortest: int = 1) -> list[Path]:
    names = {name.strip() for name in _NAME_END.split(text)} | set(text.split())
    return [
        path for name in sorted(names) if shortest <= len(name) < 1000 for path in folder.matching(name)[:1]
    ]


def _check_unread_pictures(folder: Folder, used: set[str], has_masks: bool) -> None:
    """`used` has the stems of the pictures that were read. The same in another format do no harm."""
    paths = [
        path for path in folder.files if path.name.lower().removesuffix(".gz").endswith(_UNREAD_PICTURES)
    ]
    masks = [path for path in paths if any(map(MASK_WORD.fullmatch, folder.words(path.parent)))]
    if masks and not has_masks:
        raise UserError(
            f"{masks[0]} seems to be a mask, in a format that is not read. Save the masks as PNG."
        )
    if unread := [path for path in paths if path.stem not in used]:
        logger.warning(
            "Left out %d files in formats that are not read, such as %s. Save them as PNG, JPEG or TIFF.",
            len(unread),
            unread[0],
        )


def _check_annotations(folder: Folder, used: set[Path], masked: set[str] | None) -> None:
    """`masked` has the stems of the images with masks. Their labels in another form do no harm."""
    missed: list[Path] = []
    repeated: list[Path] = []
    for path in folder.with_suffix(*_SHAPES):
        if path in used or "submission" in path.name.lower() or not holds_shapes(path):
            continue
        named = folder.matching(path.stem)[:1] or samples_named(folder, excerpt(path), _SHORTEST_STEM)
        if masked is None and (named or any(map(MASK_WORD.fullmatch, folder.words(path)))):
            missed.append(path)
        elif masked is not None and named:
            (repeated if all(sample.stem in masked for sample in named) else missed).append(path)
    if missed:
        more = f" and {len(missed) - 1:,} more files hold" if len(missed) > 1 else " holds"
        raise UserError(
            f"{missed[0]}{more} annotations that `init` cannot use here, and going on without them would be "
            "a guess. Export the data in one of the layouts in docs/folder.md, such as COCO JSON or PNG "
            "masks. If they do not matter, move them away, or write train.txt and val.txt in the folder."
        )
    if repeated:
        logger.warning(
            "Did not use %d annotation files, such as %s: their images have masks.",
            len(repeated),
            repeated[0],
        )
