"""Take model files through the public commands, and tabulate how far each gets.

    python benchmarks/sweep.py FILE ... --out DIR [--steps 2] [--formats onnx openvino]

Each file is read and checked against its own runtime, quantized on generated images (with `--steps` of QAT,
or none), exported, and verified layer by layer. `architectures.py` writes such files. A file with dynamic
sides runs at the side that its name states, or at `--side`. Results are kept in DIR, so that a sweep can be
continued.
"""

import argparse
import json
import logging
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

import pdseg_quant
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.verification import Verifier
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.heads import class_scores
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.files import open_model_file
from pdseg_quant.importing.model import SizeNeeded
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import load_trained

BATCH = 2


def write_data(folder, size, classes, per_pixel, count):
    """Noise, on which the norms of a random network have their statistics."""
    folder.mkdir(parents=True)
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        pixels = rng.normal(127.5, 51, (*size[::-1], 3)).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(folder / f"{index}.png"), pixels)
        if per_pixel:
            cv2.imwrite(str(folder / f"{index}_mask.png"), rng.integers(0, classes, size[::-1], np.uint8))
        rows.append(f"{index}.png {f'{index}_mask.png' if per_pixel else index % classes}\n")
    for split in ("train", "val"):
        (folder / f"{split}.txt").write_text("".join(rows))


def opened(path, side):
    try:
        source = open_model_file(path)
    except SizeNeeded:
        side = next((int(part) for part in path.name.split(".") if part.isdigit()), side)
        return open_model_file(path, (side, side)), (side, side)
    return source, source.image.sides[2:0:-1] if source.channels_last else source.image.sides[:1:-1]


def try_file(path, folder, args, row):
    source, size = opened(path, args.side)
    graph = class_scores(source.graph)
    row |= {"error": source.error, "opaque": sorted({node.attrs["reason"] for node in graph.opaque_nodes})}
    shape = infer_shapes(graph, size)[graph.outputs[0]]
    classes, steps = max(shape[1], 2), 0 if graph.opaque_nodes else args.steps
    write_data(folder / "data", size, classes, len(shape) == 4, BATCH * max(steps, 2))
    settings = {
        "TASK": "segmentation" if len(shape) == 4 else "classification",
        "DATASET.DATA_DIR": str(folder / "data"),
        "DATASET.NUM_CLASSES": classes,
        "TRAIN_CROP_SIZE": size,
        "EVAL_CROP_SIZE": size,
        "STD": [0.2] * 3,
        **({"AUG.AUG_METHOD": "unpadding", "AUG.FIX_RESIZE_SIZE": size} if len(shape) == 4 else {}),
        "BATCH_SIZE": BATCH,
        "DATALOADER.NUM_WORKERS": 1,
        "QUANT.LR": 1e-6,
        "QUANT.NUM_EPOCHS": int(steps > 0),
        "QUANT.CALIBRATION_BATCHES": 2,
        "TRAIN.PRETRAINED_MODEL_DIR": str(path),
        "TRAIN.MODEL_SAVE_DIR": str(folder / "run"),
        "FREEZE.FORMATS": args.formats,
        "FREEZE.SAVE_DIR": str(folder / "export"),
    } | dict(zip(args.opts[::2], args.opts[1::2], strict=True))
    trained = pdseg_quant.train(pdseg_quant.load_config(None, settings), quantize=True)
    row["steps"] = steps
    cfg = pdseg_quant.load_config(None, settings | {"TEST.TEST_MODEL": trained.final})
    files = pdseg_quant.export(cfg)["files"] if args.report else verified_files(cfg, folder)
    row["agreement, distance"] = {
        each["files"][0]: [round(each[name], 3) for name in ("agreement", "distance") if name in each]
        for each in files
    }


def verified_files(cfg, folder):
    """What `export` writes and verifies, without the timings and the report, which take most of its time."""
    cfg, checkpoint = load_trained(cfg)
    trained = task_for(cfg).prediction_graph(checkpoint.graph)
    manifest = Manifest.describing(frozen := freeze(trained), cfg)
    runtimes = [runtime for each in write_files(frozen, folder, manifest).values() for runtime in each]
    verifier, images = (
        Verifier(trained, manifest, cfg),
        np.random.default_rng(0).standard_normal(manifest.input_shape, "f"),
    )
    expected = (Simulator(trained) if manifest.probabilities else verifier.simulator)(images)
    for runtime, found in zip(
        runtimes, verifier.measure(runtimes, VerificationSamples(cfg, manifest)), strict=True
    ):
        verifier.check(runtime, found)
        if layer := verifier.divergent_layer(runtime, found.worst_images):  # even if the decisions agree
            raise pdseg_quant.RunError(f"'{layer}' diverges on {runtime.title}.")
        # A random classifier gives all images one class, so agreement alone would prove little.
        wanted = expected
        if runtime.gives_probabilities and not manifest.probabilities:
            wanted = np.exp(expected - np.logaddexp.reduce(expected, axis=1, keepdims=True))
        distance = np.linalg.norm(runtime.load()(images) - wanted) / np.linalg.norm(wanted)
        yield {"files": [runtime.files[0].name], "agreement": found.agreement, "distance": float(distance)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=0)
    parser.add_argument("--report", action="store_true", help="the whole export, with its timings")
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--formats", nargs="+", default=["onnx", "openvino"])
    parser.add_argument("--opts", nargs="*", default=[], help="further KEY VALUE pairs")
    args = parser.parse_args()
    logging.getLogger("pdseg_quant").setLevel(logging.ERROR)
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for path in args.files:
        result, scratch = args.out / f"{path.name}.json", args.out / f"{path.name}.scratch"
        if not result.exists():
            row, start = {"file": path.name}, time.process_time()
            try:
                try_file(path, scratch, args, row)
            except (pdseg_quant.UserError, pdseg_quant.RunError) as error:
                row["refused"] = str(error)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            result.write_text(json.dumps(row | {"cpu_seconds": round(time.process_time() - start)}))
            print(result.read_text(), flush=True)
        rows.append(json.loads(result.read_text()))
    print(tabulate(rows, "keys"))
    done = [row for row in rows if "refused" not in row]
    whole = sum(not row["opaque"] for row in done)
    print(f"{len(done)} of {len(rows)} were exported and verified, {whole} of them with no opaque node.")


if __name__ == "__main__":
    main()
