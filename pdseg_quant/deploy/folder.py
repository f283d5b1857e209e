"""Writing the exported folder, and replacing an earlier export in it without losing anything.

The files are drafted inside the folder and then moved up, because a mount point cannot be renamed, and
because what the user keeps there is then never touched.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.keys.shipping import ALL_FORMATS
from pdseg_quant.deploy.contents import MANIFEST, Contents, file_names
from pdseg_quant.deploy.endings import scores_graph
from pdseg_quant.deploy.manifest import Manifest, is_as_exported
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.folders import locked, sync, write_errors
from pdseg_quant.graph.core import Graph
from pdseg_quant.outputs import Outputs
from pdseg_quant.progress import Progress
from pdseg_quant.quant.weights_only import as_written
from pdseg_quant.signals import postponing_signals, unwinding_on_signals

_DRAFT = ".pdseg-quant-draft"
_ELSEWHERE = "choose another FREEZE.SAVE_DIR (--out, for `quantize`)"


def write_files(
    frozen: Graph, folder: Path, manifest: Manifest, announce: bool = False
) -> dict[str, list[Runtime]]:
    """Write each of the manifest's formats, and return its runtimes."""
    _check_file_names(manifest.model_filename, manifest.params_filename)
    formats = {name: runtimes_for(name, folder, manifest) for name in manifest.formats}
    for runtimes in formats.values():
        for runtime in runtimes:
            try:
                with Progress(f"Writing {runtime.files[0].name} for {runtime.title}", announce=announce):
                    runtime.write(graph_for(runtime, frozen))
            except (UserError, OSError):
                raise
            except Exception as error:  # each runtime has exception types of its own
                raise RunError(f"The network cannot be written for {runtime.title}: {error}") from error
    return formats


def graph_for(runtime: Runtime, frozen: Graph) -> Graph:
    """What the runtime's file computes. One that cannot keep a source's outputs gets the class scores."""
    manifest = runtime.manifest
    frozen = as_written(frozen)
    if runtime.interface or not manifest.interface:
        return frozen
    if manifest.interface.meaning == "values":
        raise UserError(
            f"Files for {runtime.title} give only class scores, which this model's output is not. Set "
            "FREEZE.FORMATS to [onnx] or [onnx, openvino], which keep every output."
        )
    return scores_graph(frozen, manifest.per_pixel, manifest.size)


def check_export_folder(folder: Path, cfg: Config) -> None:
    """Raise UserError if something in `folder` is in the way of the export that `cfg` asks for."""
    folder, freeze = folder.expanduser(), cfg.FREEZE
    _check_file_names(freeze.MODEL_FILENAME, freeze.PARAMS_FILENAME)
    names = file_names(freeze.FORMATS, freeze.MODEL_FILENAME, freeze.PARAMS_FILENAME)
    try:
        export_outputs(folder).check(folder / name for name in names)
    except UserError as error:
        if not folder.is_dir() or not any(folder.iterdir()) or _earlier_contents(folder).checksums:
            raise
        raise UserError(f"{folder} is neither empty nor an export that can be replaced. {error}") from None


def export_outputs(folder: Path) -> Outputs:
    """An export's files are also known by its deploy.yaml, which goes with any copy of the folder."""
    contents = _earlier_contents(folder)
    return Outputs(
        _ELSEWHERE, lambda path: is_as_exported(path) if path.name == MANIFEST else contents.has(path)
    )


@contextmanager
def replacing_export(folder: Path) -> Iterator[Path]:
    """Yield an empty draft folder, whose files replace the export in `folder` if the block succeeds."""
    draft = folder / _DRAFT
    Outputs(_ELSEWHERE).check_folder(folder)
    busy = f"Another export is writing to {folder}. Wait for it, or {_ELSEWHERE}."
    with unwinding_on_signals(), write_errors(folder), _made_for_success(folder), locked(folder, busy):
        try:
            if draft.exists():  # left by a kill
                shutil.rmtree(draft)
            draft.mkdir()
            yield draft
            _publish(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, folder: Path) -> None:
    """deploy.yaml moves last. If a kill comes first, the old one or a mark accounts for each file."""
    outputs = export_outputs(folder)
    names = sorted((path.name for path in draft.iterdir()), key=lambda name: (name == MANIFEST, name))
    outputs.check(folder / name for name in names)
    earlier = [folder / name for name in _earlier_contents(folder).checksums if name not in names]
    obsolete = [path for path in earlier if outputs.is_ours(path)]
    for name in names:
        outputs.mark(draft / name, folder / name)
        sync(draft / name)
    with postponing_signals():
        for path in obsolete:
            path.unlink()
        for name in names:
            (draft / name).replace(folder / name)
        sync(folder, folder.parent)


@contextmanager
def _made_for_success(folder: Path) -> Iterator[None]:
    """Make `folder`. A failure leaves none of the folders that this made."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):  # not empty
            for path in made:
                path.rmdir()
        raise


def _earlier_contents(folder: Path) -> Contents:
    try:
        return Manifest.read(folder).contents
    except UserError:  # no export that we can read, so it accounts for no file
        return Contents({})


def _check_file_names(model_filename: str, params_filename: str) -> None:
    names = [name.lower() for name in file_names(ALL_FORMATS, model_filename, params_filename)]
    for key, name in (("MODEL", model_filename), ("PARAMS", params_filename)):
        if name in ("", "..") or Path(name).name != name or names.count(name.lower()) > 1:
            raise UserError(f"FREEZE.{key}_FILENAME must be a plain file name of its own, not {name!r}.")
        if key == "MODEL" and name.endswith(".json"):
            raise UserError(
                f"FREEZE.MODEL_FILENAME is {name}, but the file is not JSON. Use .pdmodel instead."
            )
