"""A picture of a few samples with their labels, which shows at once whether the data was understood."""

from __future__ import annotations

import colorsys
import io
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pdseg_quant.data.formats.base import IGNORE
from pdseg_quant.data.images import pixels_of, read_picture, viewable
from pdseg_quant.data.masks import count_values
from pdseg_quant.data.preprocessing import resample, resize_mask, scaled, size_of
from pdseg_quant.data.starter.survey import Found, Survey, drawn_mask
from pdseg_quant.data.video import ClipReader

_MASKS, _IMAGES, _COLUMNS = 6, 12, 4
_SIDE, _GAP, _LINE, _LEGEND_WIDTH = 256, 10, 20, 260
_GOLDEN = 0.618  # steps of hue that keep any few classes far apart
_COLOURS = np.array([colorsys.hsv_to_rgb(k * _GOLDEN % 1, 0.85, 255 - k % 3 * 45) for k in range(-1, 255)])
_COLOURS[0], _COLOURS[IGNORE] = (40, 40, 40), (255, 255, 255)


def preview(survey: Survey, task: str) -> bytes:
    """A PNG. The samples are chosen to show as many classes as they can."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)
    if task == "segmentation":
        cards = [_masked(survey, found, font) for found in _varied(survey, _MASKS)]
        columns = 2 if cards[0].width < 3 * _SIDE + _LEGEND_WIDTH else 1
    else:
        cards = [_labelled(survey, found, task, font) for found in _varied(survey, _IMAGES)]
        columns = max(1, _COLUMNS * (_SIDE + _GAP) // max(card.width for card in cards))
    width, height = (max(sides) for sides in zip(*(card.size for card in cards), strict=True))
    sheet = Image.new("RGB", (width * columns + _GAP, height * -(-len(cards) // columns) + _GAP), "white")
    for place, card in enumerate(cards):
        sheet.paste(card, (_GAP + place % columns * width, _GAP + place // columns * height))
    sheet.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _varied(survey: Survey, count: int) -> list[Found]:
    """Each adds the most labels that are not yet shown. Ties are spread over the data."""
    step = max(1, len(survey.found) // count)
    left = [found for start in range(step) for found in survey.found[start::step]]
    chosen: list[Found] = []
    seen: set[object] = set()
    while left and len(chosen) < count:
        best = max(range(len(left)), key=lambda at: len(_labels(left[at]) - seen))
        chosen.append(left.pop(best))
        seen |= _labels(chosen[-1])
    return chosen


def _labels(found: Found) -> set[object]:
    return set(found.values) or {found.item.label}


def _masked(survey: Survey, found: Found, font: ImageFont.FreeTypeFont) -> Image.Image:
    item, picture = found.item, read_picture(found.item.image)
    label = item.label
    mask = (
        survey.labelling.read_mask(label, picture) if isinstance(label, Path) else drawn_mask(item, picture)
    )
    panels = _panels(pixels_of(picture, survey.image_type))
    small = resize_mask(mask, size_of(panels[0][1]))
    grey = cv2.cvtColor(panels[0][1], cv2.COLOR_RGB2GRAY)[..., None]
    panels.append(("mask", (0.65 * _COLOURS[small] + 0.35 * grey).astype(np.uint8)))
    counts = count_values(mask)
    shown = sorted(sorted(counts, key=lambda k: -counts[k])[: _SIDE // _LINE])
    card = _card(item.image.name, panels, font, _LEGEND_WIDTH, len(shown) * _LINE)
    pen, left = ImageDraw.Draw(card), card.width - _LEGEND_WIDTH
    for row, index in enumerate(shown, 1):
        name = "(ignored)" if index == IGNORE else f"{index} {survey.class_names[index]}"
        top, colour = row * _LINE, tuple(map(int, _COLOURS[index]))
        pen.rectangle((left, top, left + 14, top + 14), colour, "black")
        pen.text((left + _LINE, top), f"{_short(name, 22)}  {counts[index] / mask.size:.1%}", "black", font)
    return card


def _labelled(survey: Survey, found: Found, task: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    path, label = found.item.image, found.item.label
    assert isinstance(label, int)
    image = (
        ClipReader(1).read(path)[0] if task == "video" else pixels_of(read_picture(path), survey.image_type)
    )
    (_, first), *others = _panels(image)
    return _card(f"{label} {survey.class_names[label]}", [(path.name, first), *others], font)


def _panels(image: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Captions and RGB pictures. Bands go three to a picture, so that every one is seen."""
    small = resample(image, scaled(size_of(image), _SIDE / max(size_of(image))))
    if image.dtype == np.uint8:
        return [("image", viewable(small)[..., ::-1].copy())]
    whole = image.shape[2] // 3 * 3
    groups = [(start, start + 3) for start in range(0, whole, 3)]
    groups += [(start, start + 1) for start in range(whole, image.shape[2])]
    return [
        (
            f"bands {start + 1} to {stop}" if stop - start > 1 else f"band {stop}",
            viewable(small[..., start:stop])[..., ::-1].copy(),
        )
        for start, stop in groups
    ]


def _card(
    title: str,
    panels: list[tuple[str, np.ndarray]],
    font: ImageFont.FreeTypeFont,
    spare_width: int = 0,
    least_height: int = 0,
) -> Image.Image:
    height = max(len(panels[0][1]) + _LINE, least_height) + _LINE + _GAP
    card = Image.new("RGB", (len(panels) * (_SIDE + _GAP) + spare_width, height), "white")
    pen = ImageDraw.Draw(card)
    pen.text((0, 0), _short(title, 32 * len(panels)), "black", font)
    for place, (caption, pixels) in enumerate(panels):
        card.paste(Image.fromarray(pixels), (place * (_SIDE + _GAP), _LINE))
        pen.text((place * (_SIDE + _GAP), _LINE + len(pixels) + 2), _short(caption, 32), "grey", font)
    return card


def _short(text: str, most: int) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= most else f"{text[: most - 1]}…"
