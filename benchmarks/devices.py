"""Each model on the Targets arm, litert and tensorrt, with no training: float, simulation and file.

    python benchmarks/devices.py output/camvid_*/float/best_model efficientnet_lite0.yaml --out output/devices

A model is a float checkpoint, or a config whose TRAIN.PRETRAINED_MODEL_DIR is a model file. Either is scored
on its own validation data. A file should be within 0.1 point of its simulation, and within 0.5 of float.
Times are this machine's, on one thread. Finished rows are kept in --out.
"""

import argparse
import json
from pathlib import Path

import yaml
from tabulate import tabulate

import pdseg_quant
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.config.targets import TARGETS
from pdseg_quant.engine.checkpoint import load_checkpoint


def report_for(model, target, folder, overrides):
    if not (folder / "export/report.json").exists():
        cfg = load_checkpoint(model).cfg if model.is_dir() else pdseg_quant.load_config(model)
        settings = {
            "TRAIN.PRETRAINED_MODEL_DIR": str(model) if model.is_dir() else cfg.TRAIN.PRETRAINED_MODEL_DIR,
            "TRAIN.MODEL_SAVE_DIR": str(folder / "run"),
            "TEST.TEST_MODEL": str(folder / "run/final"),
            "QUANT.TARGET": target,
            "QUANT.NUM_EPOCHS": 0,
            "FREEZE.FORMATS": list(TARGETS[target].default_formats),
            "FREEZE.SAVE_DIR": str(folder / "export"),
        }
        cfg = with_overrides(cfg, settings | overrides)
        pdseg_quant.train(cfg, quantize=True)
        pdseg_quant.export(cfg)
    return json.loads((folder / "export/report.json").read_text())


def row_for(report):
    entry = report["files"][-1]
    scores = (each["score"] for each in (report["float_model"], report["trained_model"], entry))
    row = {
        name: score and 100 * score
        for name, score in zip(("Float", "Simulation", "File"), scores, strict=True)
    }
    return row | {
        "Agreement": 100 * entry["agreement"],
        "ms here": entry.get("host_latency_ms"),
        "Float ms here": entry.get("host_float_latency_ms"),
        "Outside XNNPACK": len(entry["outside_xnnpack"]) if "outside_xnnpack" in entry else None,
        "Engine": entry.get("engine", {}).get("capability"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=["arm", "litert", "tensorrt"])
    parser.add_argument("--set", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"))
    parser.add_argument("--out", type=Path, default=Path("output/devices"))
    args = parser.parse_args()
    overrides, rows = {key: yaml.safe_load(value) for key, value in args.set}, []
    for model in args.models:
        for target in args.targets:
            folder = args.out / "-".join([*model.resolve().parts[1:][-3:], target])
            report = report_for(model, target, folder, overrides)
            rows.append({"Model": str(model), "Target": target, **row_for(report)})
    print(tabulate(rows, "keys", "github", floatfmt=".2f", missingval="-"))


if __name__ == "__main__":
    main()
