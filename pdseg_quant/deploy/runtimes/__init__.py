"""A module for each runtime. Each is imported only when asked for.

To add a runtime, write a `Runtime` in a module here, and name its format in `config/keys/shipping.py` and in
the Targets that it serves.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import UserError

_MODULES = {  # format: our module, the library that it imports, what to install
    "onnx": ("onnx_runtime", "onnxruntime", "onnxruntime"),
    "openvino": ("openvino", "openvino", "openvino"),
    "mnn": ("mnn", "MNN", "mnn"),
    "paddle": ("paddle_inference", "paddle", "paddlepaddle"),
    "litert": ("litert", "ai_edge_litert", "ai-edge-litert"),
    "tensorrt": ("tensorrt", "onnxruntime", "onnxruntime"),  # only writing it needs TensorRT
}


def runtimes_for(name: str, folder: Path, manifest: Manifest) -> list[Runtime]:
    """One for each file that the format has on this machine; the fastest comes first.

    If `manifest` was read from `folder`, the files there must be the ones that it lists.
    """
    module, library, requirement = _MODULES[name]
    if name == "paddle" and manifest.quantized and manifest.by_paddleslim:
        return [import_module(f"{__name__}.paddleslim_model").PaddleSlimModel(folder, manifest)]
    if find_spec(library) is None:
        raise UserError(
            f"The format `{name}` needs {library}, which is missing. Run: pip install {requirement}"
        )
    runtimes: list[Runtime] = import_module(f"{__name__}.{module}").runtimes(folder, manifest)
    manifest.contents.check(dict.fromkeys(path for runtime in runtimes for path in runtime.files))
    return runtimes
