"""What each way of compressing costs, scored from the exported file, with a paired bootstrap interval.

Finished rows are kept in --out, so a run can be stopped and started again, and --only lets several
processes share the rows.
"""

import argparse
import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from paired import hits_and_chances, interval, scores_of
from tabulate import tabulate

import pdseg_quant
from pdseg_quant.data.samples import eval_samples
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.scoring import batched, file_scorer, prediction_of
from pdseg_quant.deploy.timing import interleaved_latencies

CONFIGS = Path(__file__).resolve().parents[1] / "configs"


@dataclass(frozen=True)
class Row:
    name: str  # its first word is the data set
    title: str
    settings: dict = field(default_factory=dict)
    quantize: bool = True
    against: str = "float"
    from_scratch: bool = False

    @property
    def group(self):
        return self.name.partition("_")[0]


CALIBRATED = {"SOLVER.NUM_EPOCHS": 0}
W2 = {"QUANT.WEIGHT_BITS": 2}
W4 = {"QUANT.WEIGHT_BITS": 4}
A4 = {"QUANT.ACTIVATION_BITS": 4}
W4A4 = W4 | A4
RECOVERING = {"SOLVER.LR": 3e-4}  # for networks that start far from the float one
PRECISE = RECOVERING | {"TRAIN.PRECISE_BN_EPOCH": 100}
LOW_BIT_TRAINING = PRECISE | {"QUANT.FREEZE_RANGES_AT": 0.8}
FITTED_LAST = LOW_BIT_TRAINING | {"QUANT.FIT_AFTER_TRAINING": True}
AGAIN = {"SOLVER.NUM_EPOCHS": 12, "SOLVER.LR": 1e-3}  # the float recipe's own length and rate
PACT, FPGM = {"QUANT.ACTIVATION_QUANTIZER": "pact"}, {"PRUNE.RATIO": 0.1, "PRUNE.CRITERION": "fpgm"}
ROWS = [
    Row("camvid_float", "Float", quantize=False, from_scratch=True),
    Row("camvid_float_more", "Float, with the extra steps", quantize=False),
    Row("camvid_w8a8_ptq", "W8A8, post-training", CALIBRATED),
    Row("camvid_w8a8", "W8A8"),
    Row(
        "camvid_paddleslim",
        "W8A8, PaddleSlim",
        {"QUANT.ENGINE": "paddleslim", "FREEZE.FORMATS": "paddle"},
        against="w8a8",
    ),
    Row("camvid_float_faster", "Float, with the extra steps at 3e-4", PRECISE, quantize=False),
    Row("camvid_w4a8_ptq", "W4A8, post-training", W4 | CALIBRATED),
    Row("camvid_w4a8", "W4A8", W4 | LOW_BIT_TRAINING, against="float_faster"),
    Row("camvid_w4a8_fitted", "W4A8, fitted after training", W4 | FITTED_LAST, against="float_faster"),
    Row("camvid_w8a4", "W8A4", A4 | LOW_BIT_TRAINING, against="float_faster"),
    Row("camvid_w4a4_ptq", "W4A4, post-training", W4A4 | CALIBRATED),
    Row("camvid_w4a4", "W4A4", W4A4 | LOW_BIT_TRAINING, against="float_faster"),
    Row("camvid_w4a4_fitted", "W4A4, fitted after training", W4A4 | FITTED_LAST, against="float_faster"),
    Row("camvid_w2a8_ptq", "W2A8, post-training", W2 | CALIBRATED),
    Row("camvid_w2a8", "W2A8", W2 | LOW_BIT_TRAINING, against="float_faster"),
    Row("camvid_w2a8_fitted", "W2A8, fitted after training", W2 | FITTED_LAST, against="float_faster"),
    Row("camvid_float_long", "Float, with the recipe again", PRECISE | AGAIN, quantize=False),
    Row("camvid_w4a4_long", "W4A4, as long, then fitted", W4A4 | FITTED_LAST | AGAIN, against="float_long"),
    Row("camvid_pruned", "30% of FLOPs pruned, W8A8", RECOVERING | {"PRUNE.FLOPS_RATIO": 0.3}),
    Row("cifar_float", "Float", quantize=False, from_scratch=True),
    Row(
        "cifar_mutual",
        "Mutual learning, first student",
        {"MUTUAL.ENABLE": True},
        quantize=False,
        from_scratch=True,
    ),
    Row("cifar_float_more", "Float, with the extra steps", quantize=False),
    Row("cifar_fpgm", "FPGM 0.1, float", FPGM, quantize=False, against="float_more"),
    Row("cifar_w8a8", "W8A8", against="float_more"),
    Row("cifar_pact", "PACT", PACT, against="w8a8"),
    Row("cifar_fpgm_pact", "FPGM 0.1 and PACT", FPGM | PACT, against="w8a8"),
    Row("imagenet_float", "Float file", quantize=False),
    Row("imagenet_ptq", "W8A8, post-training", CALIBRATED),
    Row("imagenet_w8a8", "W8A8, taught by the file"),
]
RECIPES = {
    "camvid": "camvid_deeplabv3p_resnet18",
    "cifar": "cifar100_mobilenetv3",
    "imagenet": "imagenet_from_file",
}
EXTRA_STEPS = {
    "camvid": {"SOLVER.NUM_EPOCHS": 4, "SOLVER.LR": 1e-4},
    "cifar": {"SOLVER.NUM_EPOCHS": 2, "SOLVER.LR": 5e-4},
    "imagenet": {},
}


def config_for(row, args):
    folder = args.out / row.name
    settings = {
        "DATASET.DATA_DIR": getattr(args, row.group),
        "TRAIN.MODEL_SAVE_DIR": folder / "run",
        "TRAIN.RESUME_MODEL_DIR": "auto",
        "TEST.TEST_MODEL": folder / "run" / "final",
        "FREEZE.SAVE_DIR": folder / "export",
        "FREEZE.FORMATS": "onnx",
        "FREEZE.VERIFY_IMAGES": 6 if row.group == "camvid" else 100,
        "FREEZE.MIN_AGREEMENT": 0,  # it is reported instead
    }
    if row.group == "imagenet":
        settings |= halves(args) | {
            "TRAIN.PRETRAINED_MODEL_DIR": args.model_file,
            "FREEZE.FORMATS": "onnx,mnn",
        }
        settings |= {} if row.quantize else {"TEST.TEST_MODEL": args.model_file, "FREEZE.FORMATS": "onnx"}
    elif not row.from_scratch:
        settings["TRAIN.PRETRAINED_MODEL_DIR"] = args.out / f"{row.group}_float" / "run" / "final"
    extra = {} if row.from_scratch else EXTRA_STEPS[row.group] | {"SEED": args.seed}
    return pdseg_quant.load_config(CONFIGS / f"{RECIPES[row.group]}.yaml", settings | extra | row.settings)


def halves(args):
    """Every other image trains, without its label. The rest are scored."""
    lines = (args.imagenet / "val.txt").read_text().splitlines()
    unlabelled, held_out = args.out / "imagenet_unlabelled.txt", args.out / "imagenet_held_out.txt"
    unlabelled.write_text("".join(f"{line.split()[0]}\n" for line in lines[::2]))
    held_out.write_text("".join(f"{line}\n" for line in lines[1::2]))
    return {"DATASET.TRAIN_FILE_LIST": unlabelled, "DATASET.VAL_FILE_LIST": held_out}


def measure(row, args):
    cfg, folder = config_for(row, args), args.out / row.name
    if not Path(cfg.TEST.TEST_MODEL).exists():
        pdseg_quant.train(cfg, quantize=row.quantize)
    pdseg_quant.export(cfg)
    samples, manifest, counts = eval_samples(cfg), Manifest.read(folder / "export"), {}
    prediction = prediction_of(manifest)
    for name in manifest.formats:
        scorer = file_scorer(
            next(each for each in runtimes_for(name, folder / "export", manifest) if each.files[0].exists()),
            1,
        )
        loaded = (samples.load(0, index) for index in range(len(samples)))
        counts[name] = [
            hits_and_chances(
                sample["label"], found if sample["label"].ndim else found.argmax(), manifest.num_classes
            )
            for batch in batched(loaded, prediction)
            for sample, found in zip(
                batch, prediction.predict(scorer, [each["image"] for each in batch]), strict=True
            )
        ]
    np.savez(folder / "counts.npz", **counts)


def table_lines(row, out):
    counts, reference = (
        np.load(out / name / "counts.npz") for name in (row.name, f"{row.group}_{row.against}")
    )
    against = next(each.title for each in ROWS if each.name == f"{row.group}_{row.against}")
    files = json.loads((out / row.name / "export" / "report.json").read_text())["files"]
    for name in counts.files:
        file, own = next(each for each in files if each["format"] == name), scores_of(counts[name])
        difference = own - scores_of(reference[reference.files[0]])
        compared = [interval(difference), against]
        yield [
            row.title,
            name,
            f"{own[0]:.2f}",
            *(["", ""] if row.name.endswith("_float") else compared),
            f"{file['bytes'] / 1e6:.2f}",
            f"{file['agreement']:.1%}",
        ]


def latencies(rows, out):
    manifest = Manifest.read(out / rows[0].name / "export")
    runs = [runtimes_for("onnx", out / row.name / "export", manifest)[0].load(1) for row in rows]
    image = np.random.default_rng(0).normal(size=manifest.input_shape).astype(np.float32)
    return zip(rows, interleaved_latencies(runs, image, 20, 40), strict=True)


def print_tables(rows, out):
    for group in dict.fromkeys(row.group for row in rows):
        lines = [line for row in rows if row.group == group for line in table_lines(row, out)]
        headers = [RECIPES[group], "File", "Score", "Difference (95%)", "From", "MB", "Agreement"]
        print(tabulate(lines, headers, "github", disable_numparse=True), end="\n\n")
    timed = [
        row
        for row in rows
        if row.name in [f"camvid_{x}" for x in ("float", "w8a8", "w4a8", "w4a4", "pruned")]
    ]
    if timed:
        print(f"ONNX Runtime, one thread of {this_cpu().name}:")
        print(tabulate([[row.title, f"{ms:.1f} ms"] for row, ms in latencies(timed, out)], tablefmt="plain"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for group in RECIPES:
        parser.add_argument(
            f"--{group}", type=Path, metavar="DIR", help="this data set; without it, its rows are left out"
        )
    parser.add_argument("--model_file", type=Path, help="for --imagenet: a float ResNet-18 in ONNX")
    parser.add_argument("--seed", type=int, default=0, help="of all that follows the float model's training")
    parser.add_argument("--out", type=Path, default=Path("output/compression"))
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[row.name for row in ROWS],
        metavar="ROW",
        help="make these rows, and print no table",
    )
    args = parser.parse_args()
    if args.imagenet and not args.model_file:
        parser.error("--imagenet needs --model_file")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pdseg_quant").setLevel(logging.INFO)
    args.out.mkdir(parents=True, exist_ok=True)
    rows = [row for row in ROWS if getattr(args, row.group) and (not args.only or row.name in args.only)]
    for row in rows:
        if not (args.out / row.name / "counts.npz").exists():
            measure(row, args)
    if not args.only:
        print_tables(rows, args.out)


if __name__ == "__main__":
    main()
