"""The flags of PaddleSeg 2.x's scripts, and the config that they and a 2.x file make."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdseg_quant.errors import UserError

if TYPE_CHECKING:
    from pdseg_quant.config import Config

_TITLE = "PaddleSeg 2.x's flags, for its configs"
_PRETRAINED, _TESTED = "TRAIN.PRETRAINED_MODEL_DIR", "TEST.TEST_MODEL"
_TESTING = (
    "aug_eval",
    "scales",
    "flip_horizontal",
    "flip_vertical",
    "is_slide",
    "crop_size",
    "stride",
    "auc_roc",
)


class _Flags:
    """Each flag stands for one key: theirs, in lower case, or ours."""

    def __init__(self, parser: argparse.ArgumentParser, model_key: str, model_help: str) -> None:
        self._group, self._keys = parser.add_argument_group(_TITLE), dict[str, str]()
        parser.set_defaults(flag_keys=self._keys)
        self._group.add_argument("--opts", nargs="+", default=[], metavar="key=value", help="change the file")
        self.add("--model_path", model_key, metavar="PATH", help=model_help)

    def add(self, flag: str, key: str, **options: Any) -> None:
        options.setdefault("help", f"sets {key}")
        self._keys[self._group.add_argument(flag, default=None, **options).dest] = key

    def add_device(self) -> None:
        self.add("--device", "DEVICE", help="cpu, gpu, xpu or a plug-in's (default: gpu, if there is one)")
        self.add(
            "--num_workers", "DATALOADER.NUM_WORKERS", type=lambda count: max(int(count), 1), metavar="N"
        )


def add_training_flags(parser: argparse.ArgumentParser, gentler: bool = False) -> None:
    """`gentler` lowers the file's rate and length, which would undo much of a trained model."""
    parser.set_defaults(gentler=gentler)
    flags = _Flags(parser, _PRETRAINED, "the model.pdparams, URL or checkpoint to start from")
    flags.add("--iters", "iters", type=int, metavar="N", help="steps; with 0, train_quant does not train")
    flags.add("--batch_size", "batch_size", type=int, metavar="N", help="for each device")
    flags.add("--learning_rate", "lr_scheduler.learning_rate", type=float, metavar="RATE")
    flags.add("--save_dir", "TRAIN.MODEL_SAVE_DIR", metavar="DIR")
    flags.add("--save_interval", "TRAIN.SNAPSHOT_STEPS", metavar="N")
    flags.add("--keep_checkpoint_max", "TRAIN.KEEP_SNAPSHOTS", metavar="N")
    flags.add("--resume_model", "TRAIN.RESUME_MODEL_DIR", metavar="DIR")
    flags.add("--seed", "SEED", metavar="N")
    flags.add_device()


def add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    flags = _Flags(parser, _TESTED, "the model.pdparams, URL or checkpoint to score")
    lists = {"scales": (float, "+"), "crop_size": (int, 2), "stride": (int, 2)}
    for name in _TESTING:
        kind = (
            dict(zip(("type", "nargs"), lists[name], strict=True))
            if name in lists
            else {"action": "store_true"}
        )
        flags.add(f"--{name}", f"test_config.{name}", **kind)
    flags.add_device()


def add_export_flags(parser: argparse.ArgumentParser) -> None:
    flags = _Flags(parser, _TESTED, "the checkpoint, model.pdparams or URL to export")
    flags.add("--save_dir", "FREEZE.SAVE_DIR", metavar="DIR", help="default: output/inference_model")
    flags.add("--input_shape", "EVAL_CROP_SIZE", type=int, nargs=4, metavar=("N", "C", "H", "W"))
    flags.add(
        "--output_op", "FREEZE.OUTPUT_OP", help="ends the Paddle model: argmax (the default), softmax or none"
    )
    for flag, op in (("--without_argmax", "none"), ("--with_softmax", "softmax")):
        flags.add(flag, "FREEZE.OUTPUT_OP", action="store_const", const=op, help=f"--output_op {op}")


def given_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The value of each that was given, by its name."""
    values = {name: getattr(args, name, None) for name in (*getattr(args, "flag_keys", ()), "opts")}
    return {name: value for name, value in values.items() if value is not None and value != []}


def refuse_flags(args: argparse.Namespace) -> None:
    if flags := given_flags(args):
        keys = [key for name in flags if (key := args.flag_keys.get(name, "")).isupper()]
        raise UserError(
            f"{', '.join(f'--{name}' for name in flags)}: only for a PaddleSeg 2.x config, which "
            f"{args.cfg} is not."
            f" End the command with KEY VALUE pairs instead{', for ' if keys else ''}{', '.join(keys)}."
        )


def paddleseg_config(args: argparse.Namespace) -> Config:
    from pdseg_quant.config.loading import (
        as_settings,
        load_paddleseg_config,
        weights_or_checkpoint,
        with_overrides,
    )
    from pdseg_quant.config.model_files import is_model_file
    from pdseg_quant.engine.checkpoint import is_checkpoint
    from pdseg_quant.launcher import rank_count
    from pdseg_quant.models.downloads import local_weights
    from pdseg_quant.models.paddleseg import model_problems
    from pdseg_quant.paddle_api import paddle

    flags, keys = given_flags(args), getattr(args, "flag_keys", {})
    if "input_shape" in flags:
        flags["input_shape"] = flags["input_shape"][:1:-1]
    settings = {keys[name]: value for name, value in flags.items() if name != "opts"}
    opts = [f"{key}={value!r}" for key, value in settings.items() if key.islower()] + flags.get("opts", [])
    ours = {key: value for key, value in settings.items() if key.isupper()} | as_settings(args.overrides)
    if "device" in keys and paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count():
        ours.setdefault("DEVICE", "gpu")
    if ours.get("DEVICE") == "gpu" and rank_count() > 1:
        ours.setdefault("TRAIN.SYNC_BATCH_NORM", True)
    key = keys.get("model_path", _TESTED)
    model = weights_or_checkpoint(ours.get(key, ""))
    has_network = is_checkpoint(model) or is_model_file(model) or ours.get("TRAIN.RESUME_MODEL_DIR")
    check = None if has_network or not keys else model_problems
    cfg = load_paddleseg_config(Path(args.cfg), opts, ours, key == _PRETRAINED, check)
    if not (model or has_network):  # then the model's own `pretrained` is the model
        whole = (part["source"] for part in cfg.TRAIN.PRETRAINED_PARTS if not part["prefix"])
        model = weights_or_checkpoint(next(whole, ""))
    changes: dict[str, Any] = {key: local_weights(model)}  # only now, so that a refusal downloads nothing
    if getattr(args, "gentler", False):
        stated = {*ours, *(opt.partition("=")[0] for opt in opts)}
        if stated.isdisjoint({"lr_scheduler.learning_rate", "SOLVER.LR", "QUANT.LR"}):
            changes["QUANT.LR"] = cfg.SOLVER.LR / 10
        if stated.isdisjoint({"iters", "SOLVER.NUM_STEPS"}) and cfg.SOLVER.NUM_STEPS:
            changes["SOLVER.NUM_STEPS"] = -(-cfg.SOLVER.NUM_STEPS // 4)
    return with_overrides(cfg, changes)
