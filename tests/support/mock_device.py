"""Building the mock device's plug-in. Paddle loads plug-ins on import, so it is for new processes."""

import hashlib
import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.projects import ROOT

SOURCE = ROOT / "tests" / "devices" / "mock_device.cc"


def built(cache):
    """The folder for CUSTOM_DEVICE_ROOT, under `cache`."""
    if sys.platform != "linux" or not (compiler := shutil.which("c++")):
        pytest.skip("the mock device is a Paddle plug-in, which needs Linux and a C++ compiler named c++")
    paddle = Path(importlib.util.find_spec("paddle").origin).parent
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", "-fno-access-control", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    flags += [f"-I{paddle / 'include'}", f"-L{paddle / 'libs'}", "-lphi_core", "-lcommon", "-lrt"]
    recipe = repr([flags, SOURCE.read_text(), importlib.metadata.version("paddlepaddle")])
    folder = cache / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not (folder / "libmock.so").exists():
        folder.mkdir(exist_ok=True)
        subprocess.run([compiler, SOURCE, "-o", folder / "partial", *flags], check=True)
        (folder / "partial").rename(folder / "libmock.so")
    return folder
