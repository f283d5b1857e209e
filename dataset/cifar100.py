"""Turn the official CIFAR-100 archive into images and lists for the recipes in configs/.

    curl -O https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz
    python dataset/cifar100.py cifar-100-python.tar.gz dataset/cifar100

Its test set becomes the val list. CIFAR-100 is by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton.
"""

import argparse
import pickle
import re
import tarfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

SPLITS = {"train": "train", "val": "test"}  # ours, and the archive's


class StoredArray:
    """Stands in for NumPy's constructors, and only keeps what the pickle hands it."""

    def __init__(self, *arguments):
        pass

    def __setstate__(self, state):
        self.content = state[-1]


class InertUnpickler(pickle.Unpickler):
    """A pickle can name any function to be called. This one imports none."""

    def find_class(self, module, name):
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return StoredArray
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def read_archive(path):
    """The class names, and for each split its NHWC images and their labels."""
    with tarfile.open(path) as archive:
        parts = {
            name: InertUnpickler(archive.extractfile(f"cifar-100-python/{name}"), encoding="bytes").load()
            for name in ("meta", *SPLITS.values())
        }
    names = [name.decode() for name in parts["meta"][b"fine_label_names"]]
    if not all(re.fullmatch(r"\w+", name) for name in names):
        raise ValueError("a class name is not a plain word")
    splits = {}
    for split, part in SPLITS.items():
        labels = parts[part][b"fine_labels"]
        if not set(labels) <= set(range(len(names))):
            raise ValueError("a label has no class")
        planes = np.frombuffer(parts[part][b"data"].content, np.uint8).reshape(len(labels), 3, 32, 32)
        splits[split] = planes.transpose(0, 2, 3, 1), labels
    return names, splits


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("archive", type=Path, help="cifar-100-python.tar.gz, not unpacked")
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Name a new folder.")
    try:
        names, splits = read_archive(args.archive)
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        zlib.error,
        tarfile.TarError,
        pickle.PickleError,
    ) as error:
        reason = str(error).partition("\n")[0]
        parser.error(
            f"{args.archive} is not the whole cifar-100-python.tar.gz ({reason}). Download it again."
        )
    for split, (images, labels) in splits.items():
        files = [f"{split}/{names[label]}/{index:05d}.png" for index, label in enumerate(labels)]
        for file, image in zip(files, images, strict=True):
            (args.out / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(args.out / file)
        lines = (f"{file} {label}\n" for file, label in zip(files, labels, strict=True))
        (args.out / f"{split}.txt").write_text("".join(lines), encoding="utf-8")
    (args.out / "labels.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


if __name__ == "__main__":
    main()
