"""The exported folder: the files in it, and replacing an earlier one without losing anything."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pdseg_quant.deploy.manifest import MANIFEST, PAGE, REPORT, Manifest
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.folders import recover, replacing
from pdseg_quant.graph.core import Graph

_FIXED_NAMES = (MANIFEST, PAGE, REPORT, "model.onnx", "model.xml", "model.bin", "model.mnn")


def write_files(frozen: Graph, folder: Path, manifest: Manifest) -> dict[str, list[Runtime]]:
    """Write each of the manifest's formats, and return its runtimes."""
    _check_file_names(manifest)
    formats = {name: runtimes_for(name, folder, manifest) for name in manifest.formats}
    for runtimes in formats.values():
        for runtime in runtimes:
            try:
                runtime.write(frozen)
            except (UserError, OSError):
                raise
            except Exception as error:  # each runtime has exception types of its own
                raise RunError(f"The network cannot be written for {runtime.title}: {error}") from error
    return formats


@contextmanager
def replacing_export(folder: Path) -> Iterator[Path]:
    """Yield a draft, which replaces `folder` if the block succeeds. Files that the user added stay."""
    recover(folder)
    _users_entries(folder)  # a refusal comes before the work
    with replacing(folder) as draft:
        yield draft
        for entry in _users_entries(folder):
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, draft / entry.name, symlinks=True)
            elif not (draft / entry.name).exists():
                shutil.copy2(entry, draft / entry.name, follow_symlinks=False)


def _users_entries(folder: Path) -> list[Path]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    try:
        ours = _file_names(Manifest.read(folder))
    except UserError as error:
        raise UserError(
            f"FREEZE.SAVE_DIR is {folder}, which is neither empty nor an export that this version can "
            f"replace. Choose a new folder. ({error})"
        ) from None
    return [entry for entry in folder.iterdir() if entry.name not in ours]


def _file_names(manifest: Manifest) -> list[str]:
    model = manifest.model_filename
    return [*_FIXED_NAMES, model, f"{model}.onednn", manifest.params_filename]


def _check_file_names(manifest: Manifest) -> None:
    names = [name.lower() for name in _file_names(manifest)]
    for key, name in (("MODEL", manifest.model_filename), ("PARAMS", manifest.params_filename)):
        if name in ("", "..") or Path(name).name != name or names.count(name.lower()) > 1:
            raise UserError(f"FREEZE.{key}_FILENAME must be a plain file name of its own, not {name!r}.")
        if key == "MODEL" and name.endswith(".json"):
            raise UserError(
                f"FREEZE.MODEL_FILENAME is {name}, but the file is not JSON. Use .pdmodel instead."
            )
