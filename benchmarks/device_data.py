"""Labelled data and configs for the trained classifiers that devices.py scores.

    python benchmarks/device_data.py dataset/imagenet EFFICIENTNET.onnx PPOCR_CLS.onnx --out DIR

Every other ImageNet image calibrates. The rest, and those of --more_imagenet, are scored in several --views:
each view is rounded differently, so together they tell a file from its simulation more finely.
PP-OCR's classifier, a MobileNetV3, tells whether a line of text is upside down: it gets class names, drawn on
strips of those images.
"""

import argparse
import re
from pathlib import Path

import cv2
import numpy as np
import yaml
from imagenet import LITE_COLOURS, TIMM_COLOURS, listed

LINE, LINES_PER_IMAGE = (192, 48), 4
WINDOW = 0.9  # of each side, in a view


def labelled(path):
    return [(folder / name, label) for folder, name, label in listed(path)]


def views(samples, count, folder):
    """Each image, and then random windows of it, every other one mirrored. Those are written to `folder`."""
    rng = np.random.default_rng(0)
    for path, label in samples:
        yield path, label
        image = cv2.imread(str(path))
        sides = np.array(image.shape[:2])
        height, width = window = (WINDOW * sides).astype(int)
        for index in range(1, count):
            (top, left), view = rng.integers(sides - window + 1), folder / f"{path.stem}-{index}.jpg"
            cv2.imwrite(str(view), image[top : top + height, left : left + width][:, :: (-1) ** index])
            yield view, label


def text_line(photograph, text, rng):
    top = rng.integers(3 * LINE[1])
    strip = cv2.resize(photograph, (LINE[0], 4 * LINE[1]))[top : top + LINE[1]].copy()
    colour = [0 if strip.mean() > 128 else 255] * 3
    cv2.putText(strip, text, (4, 35), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.9, 1.2), colour, 2, cv2.LINE_AA)
    return strip


def text_lines(samples, words, folder):
    """Draws them into `folder`, and yields each with its label."""
    rng = np.random.default_rng(0)
    for photograph, _ in samples:
        image = cv2.imread(str(photograph))
        for index in range(LINES_PER_IMAGE):
            line = text_line(image, " ".join(rng.choice(words, 4)), rng)
            path, turned = folder / f"{photograph.stem}-{index}.png", index % 2
            cv2.imwrite(str(path), cv2.rotate(line, cv2.ROTATE_180) if turned else line)
            yield path, turned


def write_config(folder, model, splits, size, classes, **settings):
    dataset = {"DATA_DIR": str(folder), "NUM_CLASSES": classes, "SEPARATOR": "|"}
    for split, samples in splits.items():
        rows = folder / f"{model.stem}.{split.lower()}.txt"
        rows.write_text("\n".join(f"{path}|{label}" for path, label in samples))
        dataset[f"{split}_FILE_LIST"] = str(rows)
    settings |= {"TASK": "classification", "TRAIN_CROP_SIZE": [*size], "EVAL_CROP_SIZE": [*size]}
    settings |= {"BATCH_SIZE": 16, "DATASET": dataset, "TRAIN": {"PRETRAINED_MODEL_DIR": str(model)}}
    (folder / f"{model.stem}.yaml").write_text(yaml.safe_dump(settings))


def main():
    def resolved(path):
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("imagenet", "efficientnet", "ppocr", "--more_imagenet"):
        parser.add_argument(name, type=resolved)
    parser.add_argument("--out", type=resolved, required=True)
    parser.add_argument("--timm", type=resolved, nargs="+", default=[], help="more ImageNet classifiers")
    parser.add_argument("--views", type=int, default=6)
    args = parser.parse_args()
    (images := args.out / "images").mkdir(parents=True, exist_ok=True)
    samples = labelled(args.imagenet / "val.txt")
    scored = samples[1::2] + (labelled(args.more_imagenet) if args.more_imagenet else [])
    splits = {"TRAIN": samples[::2], "VAL": list(views(scored, args.views, images))}
    for model, colours in {args.efficientnet: LITE_COLOURS, **dict.fromkeys(args.timm, TIMM_COLOURS)}.items():
        write_config(args.out, model, splits, (224, 224), 1000, **colours)
    words = re.findall("[A-Za-z]{3,}", (args.imagenet / "labels.txt").read_text())
    lines = {split: list(text_lines(each, words, images)) for split, each in splits.items()}
    write_config(args.out, args.ppocr, lines, LINE, 2, AUG={"CROP_RATIO": 1.0})


if __name__ == "__main__":
    main()
