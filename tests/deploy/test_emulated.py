"""The files on other CPUs, under QEMU, against the NumPy interpreter. `.ci/emulators` sets that up."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.devices import frozen_for, mobile
from support.graphs import predict
from support.op_graphs import SIZE, written
from support.projects import ROOT

ARM = ROOT / "build" / "aarch64"
PARTS = {"cortex-a53": "0xd03", "cortex-a76": "0xd0b"}
ON_ARM = ["arm-onnx", "arm-mnn", "litert-litert"]  # a Target and a format
ON_HASWELL = ["x86-onnx", "arm-onnx", "litert-litert"]
PIXELS = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
PROGRAM = """
import platform, sys
import numpy as np
from pdseg_quant import Predictor

pixels = np.load("pixels.npy")
np.savez(sys.argv[1], **{folder: Predictor(folder, threads=1).predict(pixels) for folder in sys.argv[2:]})
print(platform.machine(), "paddle" in sys.modules)
"""


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """A folder of exports, and the simulation's mask for each."""
    root, masks = tmp_path_factory.mktemp("emulated"), {}
    np.save(root / "pixels.npy", PIXELS)
    for case in {*ON_ARM, *ON_HASWELL}:
        target, name = case.split("-")
        graph, _ = frozen_for(mobile, target)
        (root / case).mkdir()
        settings = {"QUANT__TARGET": target, "AUG__AUG_METHOD": "stepscaling", "STD": [0.2] * 3}
        (runtime,) = written(graph, name, root / case, **settings)
        masks[case] = predict(graph, runtime.manifest.file_input(PIXELS[None]))[0].argmax(0)
    return root, masks


def assert_simulated(exports, emulator, machine, cases):
    root, masks = exports
    done = subprocess.run(
        [*emulator, "-c", PROGRAM, "found.npz", *cases], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0 and f"{machine} False" in done.stdout, done.stdout + done.stderr
    with np.load(root / "found.npz") as found:
        agreement = {case: (found[case] == masks[case]).mean() for case in cases}
    assert all(len(np.unique(masks[case])) > 1 for case in cases) and min(agreement.values()) > 0.97, (
        agreement
    )


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and (ARM / "site/pdseg_quant").is_dir()),
    reason="needs QEMU and this package installed for aarch64: run .ci/emulators",
)
@pytest.mark.parametrize("cpu", PARTS)
def test_predictor_runs_on_arm_without_paddle_and_gives_the_simulations_mask(exports, tmp_path, cpu):
    assert not (ARM / "site/paddle").exists()
    (tmp_path / "lib").symlink_to(ARM / "glibc/usr/aarch64-linux-gnu/lib")
    (tmp_path / "proc").mkdir()
    # The runtimes choose their kernels by this file, and would otherwise read the host's.
    facts = {"processor": 0, "Features": "fp asimd cpuid", "CPU implementer": "0x41", "CPU architecture": 8}
    facts |= {"CPU variant": "0x0", "CPU part": PARTS[cpu], "CPU revision": 1}
    (tmp_path / "proc/cpuinfo").write_text("".join(f"{key}\t: {facts[key]}\n" for key in facts) + "\n")
    emulator = [
        "qemu-aarch64",
        "-cpu",
        cpu,
        "-L",
        tmp_path,
        "-U",
        "OPENBLAS_CORETYPE",
        "-U",
        "OPENBLAS_L2_SIZE",
    ]
    emulator += ["-E", f"PYTHONPATH={ROOT}:{ARM / 'site'}", "-E", f"LD_LIBRARY_PATH={ARM / 'python/lib'}"]
    assert_simulated(exports, [*emulator, ARM / "python/bin/python3"], "aarch64", ON_ARM)


@pytest.mark.skipif(
    not (shutil.which("qemu-x86_64") and platform.machine() == "x86_64"),
    reason="needs QEMU on x86: run .ci/emulators",
)
def test_a_cpu_without_vnni_gives_the_simulations_mask(exports):
    emulator = ["qemu-x86_64", "-cpu", "Haswell", "-U", "OPENBLAS_CORETYPE", sys.executable]
    assert_simulated(exports, emulator, "x86_64", ON_HASWELL)
