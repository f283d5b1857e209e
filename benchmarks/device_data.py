"""Labelled data and configs for the two trained classifiers that devices.py scores.

    python benchmarks/device_data.py dataset/imagenet EFFICIENTNET.onnx PPOCR_CLS.onnx --out DIR

Every other ImageNet image calibrates, and the rest are scored. PP-OCR's classifier, a MobileNetV3, tells
whether a line of text is upside down: it gets class names, drawn on strips of those images.
"""

import argparse
import re
from pathlib import Path

import cv2
import numpy as np
import yaml

LINE, LINES_PER_IMAGE = (192, 48), 4


def text_line(photograph, text, rng):
    top = rng.integers(3 * LINE[1])
    strip = cv2.resize(photograph, (LINE[0], 4 * LINE[1]))[top : top + LINE[1]].copy()
    colour = [0 if strip.mean() > 128 else 255] * 3
    cv2.putText(strip, text, (4, 35), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.9, 1.2), colour, 2, cv2.LINE_AA)
    return strip


def text_lines(photographs, words, folder):
    """Draws them into `folder`, and yields the rows of their list."""
    rng = np.random.default_rng(0)
    for photograph in photographs:
        image = cv2.imread(str(photograph))
        for index in range(LINES_PER_IMAGE):
            line = text_line(image, " ".join(rng.choice(words, 4)), rng)
            name, turned = f"{photograph.stem}-{index}.png", index % 2
            cv2.imwrite(str(folder / name), cv2.rotate(line, cv2.ROTATE_180) if turned else line)
            yield f"{name} {turned}"


def write_config(path, model, data, splits, size, classes, **settings):
    dataset = {"DATA_DIR": str(data), "NUM_CLASSES": classes}
    for split, rows in splits.items():
        listed = path.with_suffix(f".{split.lower()}.txt")
        listed.write_text("\n".join(rows))
        dataset[f"{split}_FILE_LIST"] = str(listed)
    settings |= {"TASK": "classification", "TRAIN_CROP_SIZE": [*size], "EVAL_CROP_SIZE": [*size]}
    settings |= {"BATCH_SIZE": 16, "DATASET": dataset, "TRAIN": {"PRETRAINED_MODEL_DIR": str(model)}}
    path.write_text(yaml.safe_dump(settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("imagenet", "efficientnet", "ppocr", "--out"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    args = parser.parse_args()
    (lines := args.out / "lines").mkdir(parents=True, exist_ok=True)
    rows = (args.imagenet / "val.txt").read_text().splitlines()
    splits = {"TRAIN": rows[::2], "VAL": rows[1::2]}
    colours = {"MEAN": [127 / 255] * 3, "STD": [128 / 255] * 3, "AUG": {"TO_RGB": True}}
    config = args.out / "efficientnet_lite0.yaml"
    write_config(config, args.efficientnet, args.imagenet, splits, (224, 224), 1000, **colours)
    words = re.findall("[A-Za-z]{3,}", (args.imagenet / "labels.txt").read_text())
    for split, rows in splits.items():
        splits[split] = list(text_lines((args.imagenet / row.split()[0] for row in rows), words, lines))
    write_config(args.out / "mobilenetv3.yaml", args.ppocr, lines, splits, LINE, 2, AUG={"CROP_RATIO": 1.0})


if __name__ == "__main__":
    main()
