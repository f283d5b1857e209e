"""What a .tflite file would cost on Arm's Ethos-U, as estimated by that NPU's compiler, Vela."""

from __future__ import annotations

import csv
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_ACCELERATOR = "ethos-u55-128"


def ethos_u_estimate(model: Path) -> dict[str, Any] | None:
    """None without Vela. If it cannot compile the file, which is no fault for a phone, `error` says why."""
    if find_spec("ethosu") is None:
        return None
    command = [
        sys.executable,
        "-m",
        "ethosu.vela",
        str(model.absolute()),
        "--accelerator-config",
        _ACCELERATOR,
    ]
    with TemporaryDirectory() as scratch:
        done = subprocess.run(
            [*command, "--output-dir", "."], cwd=scratch, capture_output=True, text=True, errors="replace"
        )
        tables = [path.read_text() for path in Path(scratch).glob("*summary*.csv")]
    counts = dict(re.findall(r"(CPU|NPU) operators = (\d+)", done.stdout))
    if done.returncode or not tables or len(counts) < 2:
        # It prints its own errors, and a crash ends in a traceback. Either way, the last line has the cause.
        cause = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        return {"accelerator": _ACCELERATOR, "error": cause}
    (row,) = csv.DictReader(tables[0].splitlines())
    return {
        "accelerator": _ACCELERATOR,
        "cycles": round(float(row["cycles_total"])),
        "sram_bytes": round(1024 * float(row["sram_memory_used"])),
        "flash_bytes": round(1024 * float(row["off_chip_flash_memory_used"])),
        "npu_operators": int(counts["NPU"]),
        "cpu_operators": int(counts["CPU"]),
    }
