"""Which files an exported folder holds, and whether they are still the ones that were exported."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pdseg_quant.errors import UserError
from pdseg_quant.outputs import sha256_of

MANIFEST = "deploy.yaml"
REPORT, PAGE = "report.json", "report.html"
SCRIPT = "predict.py"


def file_names(formats: Iterable[str], model_filename: str, params_filename: str) -> list[str]:
    """Every file that an export in `formats` may write."""
    by_format = {
        "paddle": (model_filename, f"{model_filename}.onednn", params_filename),
        "onnx": ("model.onnx",),
        "openvino": ("model.xml", "model.bin"),
        "mnn": ("model.mnn",),
        "litert": ("model.tflite",),
        "tensorrt": ("model.tensorrt.onnx",),
    }
    return [*(name for each in formats for name in by_format[each]), SCRIPT, REPORT, PAGE, MANIFEST]


@dataclass(frozen=True)
class Contents:
    """The SHA-256 of each exported file, by name. Format 1 recorded none, only sizes in its report.json."""

    checksums: Mapping[str, str | None]

    def has(self, path: Path) -> bool:
        """Whether the export wrote the file at `path`, and nothing shows that it has changed."""
        if path.name not in self.checksums:
            return False
        checksum = self.checksums[path.name]
        return sha256_of(path) == checksum if checksum else _fits_format_1(path)

    def check(self, paths: Iterable[Path]) -> None:
        """Raise UserError for a file that is there, under an exported file's name, but is another."""
        for path in paths:
            if path.name in self.checksums and path.is_file() and not self.has(path):
                on_purpose = (
                    f"delete its line under SHA256 in {MANIFEST}"
                    if self.checksums[path.name]
                    else f"move {REPORT}, which has its size, away"
                )
                raise UserError(
                    f"{path} is not the file that was exported with this {MANIFEST}: it is damaged, or from "
                    "another export. Copy the whole folder again, or export again. If you changed it on "
                    f"purpose, {on_purpose}."
                )


def is_format_1_page(path: Path) -> bool:
    """Later pages name their generator, and are known by their mark, which also shows an edit."""
    with path.open("rb") as file:
        head = file.read(4096)
    return b" pdseg-quant report</title>" in head and b'<meta name="generator"' not in head


def _fits_format_1(path: Path) -> bool:
    if path.name == PAGE:
        return is_format_1_page(path)
    try:
        entries = json.loads(path.with_name(REPORT).read_bytes())["files"]
        groups = [([path.with_name(name) for name in entry["files"]], entry["bytes"]) for entry in entries]
    except (OSError, ValueError, LookupError, TypeError):
        return path.name != REPORT
    if groups and path.name != REPORT and not any(path in files for files, _ in groups):
        return False
    return all(
        sum(file.stat().st_size for file in files) == size
        for files, size in groups
        if path in files and all(file.is_file() for file in files)
    )
