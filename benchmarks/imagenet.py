"""What the benchmarks on ImageNet share: its lists, and the colours that its classifiers take."""

TIMM_COLOURS = {"MEAN": [0.485, 0.456, 0.406], "STD": [0.229, 0.224, 0.225], "AUG.TO_RGB": True}
LITE_COLOURS = {"MEAN": [127 / 255] * 3, "STD": [128 / 255] * 3, "AUG.TO_RGB": True}


def listed(path):
    """The list's folder, an image and its label, for each line."""
    return [(path.parent, *line.replace(",", " ").split()) for line in path.read_text().splitlines()]
