"""A checkpoint: two safetensors files and their manifest. docs/architecture.md has the layout."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy

from pdseg_quant.config import Config, load_config
from pdseg_quant.config.loading import flatten
from pdseg_quant.data.fingerprint import content_digest
from pdseg_quant.engine.inputs import Inputs, files_of_model
from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.ranks import Ranks

FORMAT_VERSION = 2
MANIFEST, MODEL, OPTIMIZER = "manifest.json", "model.safetensors", "optimizer.safetensors"
FILES = (MANIFEST, MODEL, OPTIMIZER)


@dataclass(frozen=True)
class Origin:
    """The float checkpoint or model file that QAT began with."""

    path: str
    sha256: str
    whole: str = ""  # its `model_digest`, if the run did not read it but started from one that did


@dataclass(frozen=True)
class Checkpoint:
    cfg: Config  # with the classes' names and folders, wherever the run found them
    graph: Graph
    policies: Mapping[str, Policy]
    run_id: str = ""
    step: int = 0  # optimizer steps done, which is also the position in the data
    samples: int = 0  # in the training list
    optimizer: Weights = field(default_factory=dict)
    hooks: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin | None = None
    own_graph: bool = False  # pruned, or from a model file: no config can rebuild it
    pruned: bool = False
    inputs: Inputs = field(default_factory=Inputs)

    @property
    def started_from(self) -> Path | None:
        """The float checkpoint or model file that QAT began with, if it is still there and unchanged."""
        if not self.origin or not ((path := Path(self.origin.path)).is_file() or is_checkpoint(path)):
            return None
        # This digest is also of the weights beside a file.
        whole = self.origin.whole or self.inputs.models.get("TRAIN.PRETRAINED_MODEL_DIR")
        unchanged = model_digest(path) == whole if whole else origin_of(path) == self.origin
        return path if unchanged else None


def is_checkpoint(folder: str | os.PathLike[str]) -> bool:
    return any(Path(folder, name).is_file() for name in (MANIFEST, MODEL))


def origin_of(source: str | os.PathLike[str]) -> Origin:
    path = Path(source).resolve()
    return Origin(
        str(path), _digest(path.read_bytes()) if path.is_file() else read_manifest(path)["sha256"][MODEL]
    )


def model_digest(source: str | os.PathLike[str]) -> str:
    """Of all that gives a checkpoint, a model file or legacy weights their values."""
    path = Path(source)
    if (path / MANIFEST).is_file():
        return origin_of(path).sha256
    return content_digest(*files_of_model(path))


def save_checkpoint(checkpoint: Checkpoint, *folders: Path) -> None:
    """What the user has added to a folder stays in it."""
    files = to_files(checkpoint)
    for folder in folders:
        with replacing(folder) as draft:
            for name, content in files.items():
                (draft / name).write_bytes(content)
            for entry in added_entries(folder):
                if entry.is_dir() and not entry.is_symlink():
                    shutil.copytree(entry, draft / entry.name, symlinks=True)
                else:
                    shutil.copy2(entry, draft, follow_symlinks=False)


def added_entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if entry.name not in FILES] if folder.exists() else []


def load_checkpoint(folder: str | os.PathLike[str], with_optimizer: bool = False) -> Checkpoint:
    folder = Path(folder)
    names = FILES if with_optimizer else (MANIFEST, MODEL)
    return from_files({name: _read(folder, name) for name in names}, folder)


def read_manifest(folder: Path) -> dict[str, Any]:
    return _parse_manifest(_read(folder, MANIFEST), folder)


def on_all_ranks(leaders: Checkpoint | None, ranks: Ranks) -> Checkpoint:
    """Rank 0's checkpoint. The others get it from that rank, so they need no disk in common with it."""
    files = to_files(leaders) if leaders and ranks.count > 1 else {}
    files = {name: ranks.broadcast(files.get(name, b"")) for name in FILES}
    return leaders or from_files(files, Path("from rank 0"))


def to_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    files = {
        MODEL: safetensors.numpy.save(checkpoint.graph.weights),
        OPTIMIZER: safetensors.numpy.save(checkpoint.optimizer),
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "run_id": checkpoint.run_id,
        "step": checkpoint.step,
        "samples": checkpoint.samples,
        "hooks": checkpoint.hooks,
        "own_graph": checkpoint.own_graph,
        "pruned": checkpoint.pruned,
        "origin": checkpoint.origin and vars(checkpoint.origin),
        "inputs": asdict(checkpoint.inputs),
        "sha256": {name: _digest(content) for name, content in files.items()},
        "config": flatten(checkpoint.cfg),
        "graph": checkpoint.graph.to_json(),
        "policies": checkpoint.policies,
    }
    manifest["manifest_sha256"] = _manifest_digest(manifest)
    return {MANIFEST: json.dumps(manifest, indent=1).encode(), **files}


def from_files(files: Mapping[str, bytes], folder: Path) -> Checkpoint:
    manifest = _parse_manifest(files[MANIFEST], folder)
    tensors = {name: _parse_tensors(files[name], folder, name) for name in files if name != MANIFEST}
    graph = Graph.from_json(manifest["graph"], tensors[MODEL])
    for node in graph.nodes:
        for key in set(node.params.values()) - graph.weights.keys():
            kind = "scale" if node.op == "quantize" else "tensor"
            raise _damaged(folder, f"the {kind} '{key}' is missing from {MODEL}")
    for name in tensors:
        if _digest(files[name]) != manifest["sha256"][name]:
            raise _damaged(folder, f"{name} was altered after it was saved")
    return Checkpoint(
        cfg=load_config(None, manifest["config"]),
        graph=graph,
        policies={key: Policy(*policy) for key, policy in manifest["policies"].items()},
        optimizer=tensors.get(OPTIMIZER, {}),
        origin=manifest["origin"] and Origin(**manifest["origin"]),
        inputs=Inputs.from_json(manifest.get("inputs", {})),
        **{name: manifest.get(name, False) for name in ("own_graph", "pruned")},
        **{name: manifest[name] for name in ("run_id", "step", "samples", "hooks")},
    )


def _read(folder: Path, name: str) -> bytes:
    if not is_checkpoint(folder):
        inside = sorted(path.parent.name for path in folder.glob(f"[!.]*/{MANIFEST}"))
        hint = (
            f"Name one of those inside it: {', '.join(inside)}"
            if inside
            else "Name a folder such as best_model"
        )
        raise UserError(f"{folder} {'is not a checkpoint' if folder.exists() else 'does not exist'}. {hint}.")
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from None


def _parse_manifest(content: bytes, folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(content)
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder, f"{MANIFEST} is truncated or is not a manifest") from None
    if newer:
        raise UserError(
            f"{folder} has checkpoint format {manifest['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pdseg-quant."
        )
    if manifest.pop("manifest_sha256", None) != _manifest_digest(manifest):
        raise _damaged(folder, f"{MANIFEST} was altered after it was saved")
    return manifest


def _parse_tensors(content: bytes, folder: Path, name: str) -> Weights:
    try:
        return safetensors.numpy.load(content)
    except safetensors.SafetensorError:
        raise _damaged(folder, f"{name} is truncated or corrupt") from None


def _manifest_digest(manifest: Mapping[str, Any]) -> str:
    return _digest(json.dumps(manifest, sort_keys=True).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _damaged(folder: Path, problem: str) -> UserError:
    return UserError(f"The checkpoint {folder} is damaged: {problem}. Copy it again, or use an earlier one.")
