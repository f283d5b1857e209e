"""PP-LiteSeg, trained on CamVid by PaddleSeg itself, then quantized by us and by PaddleSeg's own QAT.

    python benchmarks/paddleseg_camvid.py CAMVID OUT [--stages float ours theirs] [--iters N] [--scale S]

The figures in docs/benchmarks.md are of --iters 1400 --batch_size 4 --scale 0.5 --crop 160 128
--qat_iters 0 100, which takes 25 minutes on one core. The times are those that `export_model` prints, so run
`ours` on an idle machine.

`float` continues from its last snapshot. PaddleSeg 2.8's losses and metrics need a shim to run on Paddle 3;
`theirs` is tried without it first.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.paddle2 import as_in_paddle_2

from pdseg_quant.paddle_api import paddle

WIDTH, HEIGHT = 480, 360


def write_config(args):
    """PaddleSeg's pp_liteseg_stdc1_camvid recipe, from random weights, on images of `--scale`."""
    scale, data = args.scale, {"type": "Dataset", "dataset_root": str(args.camvid), "num_classes": 11}
    scaling = {
        "min_scale_factor": 0.75 * scale,
        "max_scale_factor": 1.5 * scale,
        "scale_step_size": scale / 4,
    }
    transforms = {
        "train": [
            {"type": "ResizeStepScaling", **scaling},
            {"type": "RandomPaddingCrop", "crop_size": list(args.crop)},
            {"type": "RandomHorizontalFlip"},
            {"type": "RandomDistort"},
        ],
        "val": [{"type": "Resize", "target_size": [round(WIDTH * scale), round(HEIGHT * scale)]}],
    }
    kept = args.batch_size * args.crop[0] * args.crop[1] // 16
    settings = {
        "batch_size": args.batch_size,
        "iters": args.iters,
        **{
            f"{mode}_dataset": data
            | {"mode": mode, f"{mode}_path": str(args.camvid / f"{mode}.txt")}
            | {"transforms": [*steps, {"type": "Normalize"}]}
            for mode, steps in transforms.items()
        },
        "optimizer": {"type": "SGD", "momentum": 0.9, "weight_decay": 5e-4},
        "lr_scheduler": {"type": "PolynomialDecay", "learning_rate": 0.01, "end_lr": 0, "power": 0.9},
        "loss": {"types": [{"type": "OhemCrossEntropyLoss", "min_kept": kept}], "coef": [1, 1, 1]},
        "model": {
            "type": "PPLiteSeg",
            "backbone": {"type": "STDC1"},
            "arm_out_chs": [32, 64, 128],
            "seg_head_inter_chs": [32, 64, 64],
        },
    }
    (args.out / "config.yml").write_text(yaml.safe_dump(settings))


def builder_for(args, **changes):
    from paddleseg import utils
    from paddleseg.cvlibs import Config, SegBuilder

    utils.set_seed(0)
    return SegBuilder(Config(str(args.out / "config.yml"), **changes))


def picked_max(x, axis, keepdim):
    """`paddle.max`, whose gradient kernel would take 60% of a step on a CPU."""
    picked = paddle.take_along_axis(x, x.argmax(axis, keepdim=True), axis)
    return picked if keepdim else picked.squeeze(axis)


def train_with_paddleseg(builder, folder, **options):
    from paddleseg.core import train

    config = builder.config
    parts = {"optimizer": builder.optimizer, "losses": builder.loss, "save_dir": str(folder)}
    steps = {"iters": config.iters, "batch_size": config.batch_size}
    with mock.patch.object(paddle, "max", picked_max):
        train(builder.model, builder.train_dataset, **steps, **parts, **options)


def score_with_paddleseg(builder):
    from paddleseg.core import evaluate

    return 100 * evaluate(builder.model, builder.val_dataset, print_detail=False)[0]


def float_weights(args):
    return args.out / f"float/iter_{args.iters}/model.pdparams"


def train_float(args):
    builder = builder_for(args)
    last = max((args.out / "float").glob("iter_*"), key=os.path.getmtime, default=None)
    with as_in_paddle_2():
        train_with_paddleseg(builder, args.out / "float", save_interval=200, resume_model=last and str(last))
        print(f"Float, by PaddleSeg's evaluation: {score_with_paddleseg(builder):.2f} mIoU")


def quantize_with_ours(args):
    command = [sys.executable, "-m", "pdseg_quant"]
    for iters in args.qat_iters:
        config, run, shipped = (
            ["--config", args.out / "config.yml"],
            *(args.out / f"{n}_{iters}" for n in ("quant", "shipped")),
        )
        flags = [
            "--iters",
            iters,
            "--learning_rate",
            args.qat_rate,
            "--save_dir",
            run,
            "--resume_model",
            "auto",
        ]
        for words in (
            ["train_quant", *config, "--model_path", float_weights(args), *flags],
            ["export_model", *config, "--model_path", run / "final", "--save_dir", shipped, *args.export],
        ):
            subprocess.run([*command, *map(str, words)], check=True)
        report = json.loads((shipped / "report.json").read_text())
        print(f"Ours, {iters} steps: float {100 * report['float_model']['score']:.2f} mIoU, as above.")


def quantize_with_theirs(args):
    """What deploy/slim/quant/qat_train.py and qat_export.py do, up to the first step that fails."""
    for title, shim in (("as it is", nullcontext), ("with the shim", as_in_paddle_2)):
        step = "importing PaddleSlim's QAT"
        try:
            from paddleseg.deploy.export import WrappedModel
            from paddleslim import QAT

            step, builder = (
                "quantizing",
                builder_for(args, iters=max(args.qat_iters), learning_rate=args.qat_rate),
            )
            builder.model.set_state_dict(paddle.load(str(float_weights(args))))
            for name, layer in builder.model.named_sublayers():
                layer.skip_quant = "backbone" not in name
            quantizer = QAT({"weight_quantize_type": "channel_wise_abs_max"})
            quantizer.quantize(builder.model)
            with shim():
                step = "training"
                train_with_paddleseg(builder, args.out / "theirs")
                print(f"PaddleSeg's QAT, {title}: {score_with_paddleseg(builder):.2f} mIoU, simulated")
            step, spec = "exporting", [paddle.static.InputSpec([None, 3, None, None], "float32")]
            wrapped = WrappedModel(builder.model, "argmax")
            wrapped.eval()
            quantizer.save_quantized_model(wrapped, str(args.out / "theirs/model"), input_spec=spec)
            print(f"PaddleSeg's QAT, {title}, exported {args.out / 'theirs/model'}")
        except Exception as error:
            print(f"PaddleSeg's QAT, {title}, fails in {step}: {str(error).strip().splitlines()[-1]}")


STAGES = {"float": train_float, "ours": quantize_with_ours, "theirs": quantize_with_theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("camvid", type=Path)
    add("out", type=Path)
    add("--stages", nargs="+", choices=STAGES, default=[*STAGES])
    add("--iters", type=int, default=10_000)
    add("--batch_size", type=int, default=8)
    add("--scale", type=float, default=1.0, help=f"of the {WIDTH}x{HEIGHT} images")
    add("--crop", type=int, nargs=2, default=(480, 352))
    add("--qat_iters", type=int, nargs="+", default=[0, 500])
    add("--qat_rate", type=float, default=1e-4)
    add("--export", nargs="+", default=[], metavar="KEY VALUE", help="for export_model")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    write_config(args)
    for stage in args.stages:
        STAGES[stage](args)


if __name__ == "__main__":
    main()
