"""An export's predict.py: the parts of `predict_script.py` that its folder needs.

There, a statement whose first line ends in `# for A, B` is kept only if the folder has one of those parts.
"""

from __future__ import annotations

import ast
import re
from importlib import resources

from pdseg_quant.deploy.manifest import Manifest

_MARK = re.compile(r"  # for (\w+(?:, \w+)*)$", re.MULTILINE)


def script_for(manifest: Manifest) -> str:
    source = resources.files(__package__).joinpath("predict_script.py").read_text(encoding="utf-8")
    lines, parts, dropped = source.splitlines(keepends=True), _parts(manifest), set[int]()
    for node in ast.walk(ast.parse(source)):
        if not (isinstance(node, ast.stmt) and (mark := _MARK.search(lines[node.lineno - 1]))):
            continue
        if parts.isdisjoint(mark[1].split(", ")):
            start = node.lineno - 1
            while isinstance(node, ast.FunctionDef) and lines[start - 1].isspace():
                start -= 1
            dropped.update(range(start, node.end_lineno or 0))
    return _MARK.sub("", "".join(line for index, line in enumerate(lines) if index not in dropped))


def _parts(manifest: Manifest) -> set[str]:
    image_type = manifest.preprocessing.image_type
    optional = {
        "onnxruntime": {"onnx", "tensorrt"}.intersection(manifest.formats),
        "grey": image_type in ("gray", "mono"),
        "bands": image_type == "bands",
        "end_to_end": manifest.end_to_end,
        "paddleseg": manifest.protocol,
        "source": manifest.interface,
    }
    return {manifest.task, *manifest.formats, *(name for name, present in optional.items() if present)}
