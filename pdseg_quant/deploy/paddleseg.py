"""The `Deploy` section of deploy.yaml, which PaddleSeg 2.x's own deploy scripts read."""

from __future__ import annotations

from typing import Any

from pdseg_quant.config.components import Component
from pdseg_quant.data.preprocessing import Preprocessing, Size


def deploy_section(
    files: tuple[str, str],
    preprocessing: Preprocessing,
    protocol: Component,
    output_op: str,
    fixed: Size | None,
) -> dict[str, Any]:
    """`files` are the Paddle model and its weights. `fixed` is their size, if they take only one."""
    normalize = {"type": "Normalize", "mean": list(preprocessing.mean), "std": list(preprocessing.std)}
    return {
        "model": files[0],
        "params": files[1],
        "transforms": [*map(_as_paddleseg_spells_it, protocol["transforms"]), normalize],
        "input_shape": [None, preprocessing.channels, *(fixed[::-1] if fixed else (None, None))],
        "output_op": output_op,
        "output_dtype": "int32" if output_op == "argmax" else "float32",
    }


def _as_paddleseg_spells_it(step: Component) -> dict[str, Any]:
    stated = {name: value for name, value in step.items() if value is not None}
    return stated | ({"interp": step["interp"].upper()} if "interp" in step else {})
