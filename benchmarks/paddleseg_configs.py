"""Take PaddleSeg 2.x configs through two steps of QAT, an evaluation and an export, on CamVid.

    python benchmarks/paddleseg_configs.py CAMVID OUT CONFIG ... [--side 64] [--overrides KEY VALUE ...]

Only the data, the classes and the pretrained weights change. `--side` makes it quick: the images and every
size in the transforms shrink to about that, and a batch has two images.
"""

import argparse
import contextlib
import json
import time
from pathlib import Path

import cv2
import yaml

from pdseg_quant import cli
from pdseg_quant.config.paddleseg.files import read_config

CLASSES = 11


def write_data(camvid, folder, side, counts):
    folder.mkdir(parents=True)
    for split, count in counts.items():
        rows = (camvid / f"{split}.txt").read_text().splitlines()[:count]
        (folder / f"{split}.txt").write_text("\n".join(rows))
        for name in " ".join(rows).split():
            pixels = cv2.imread(str(camvid / name), cv2.IMREAD_UNCHANGED)
            if side:
                pixels = cv2.resize(pixels, (2 * side, 3 * side // 2), interpolation=cv2.INTER_NEAREST)
            (folder / name).parent.mkdir(exist_ok=True)
            cv2.imwrite(str(folder / name), pixels)


def on_camvid(settings, data, side):
    for split in ("train", "val"):
        steps = settings[f"{split}_dataset"]["transforms"]
        for step in steps if side else ():
            for name in step.keys() & {"crop_size", "target_size"}:
                step[name] = [side * (1 if split == "train" else 2)] * 2
        settings[f"{split}_dataset"] = {
            **{"type": "Dataset", "dataset_root": str(data), "num_classes": CLASSES, "transforms": steps},
            **{"mode": split, f"{split}_path": str(data / f"{split}.txt")},
        }
    settings["model"]["num_classes"] = CLASSES
    for part in (settings["model"], settings["model"].get("backbone", {})):
        part.pop("pretrained", None)
    return settings | ({"batch_size": 2} if side else {})


def try_config(path, folder, args):
    settings = on_camvid(read_config(path), folder / "data", args.side)
    write_data(args.camvid, folder / "data", args.side, {"train": 2 * settings["batch_size"], "val": 2})
    (config := folder / path.name).write_text(yaml.safe_dump(settings))
    for command, *flags in (
        ("train_quant", "--iters", 2, "--do_eval", "--save_dir", folder / "quant"),
        ("export_model", "--model_path", folder / "quant/best_model", "--save_dir", folder / "shipped"),
    ):
        with (
            (folder / "log").open("a") as log,
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            if cli.main([*map(str, [command, "--config", config, *flags, *args.overrides])]):
                return f"{command} failed; see {folder / 'log'}"
    files = json.loads((folder / "shipped/report.json").read_text())["files"]
    return "agreement " + ", ".join(f"{each['files'][0]} {each['agreement']:.3f}" for each in files)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--side", type=int)
    parser.add_argument("--overrides", nargs="+", default=[], metavar="KEY VALUE")
    args = parser.parse_args()
    for path in args.configs:
        start = time.process_time()
        outcome = try_config(path, args.out / path.stem, args)
        print(f"{path.stem}: {outcome} ({time.process_time() - start:.0f} CPU seconds)", flush=True)


if __name__ == "__main__":
    main()
