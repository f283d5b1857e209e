"""Train a float model."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

from pdseg_quant.cli.options import add_config_arguments, add_device_arguments, config_from
from pdseg_quant.cli.paddleseg_flags import add_training_flags

if TYPE_CHECKING:
    from pdseg_quant.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_device_arguments(parser)
    add_training_flags(parser)
    add = parser.add_argument
    add("--ranks", type=int, metavar="N", help="start N ranks here (default: 1, or with --use_gpu one a GPU)")
    add("--do_eval", action="store_true", help="evaluate at each snapshot and keep the best model")
    add(
        "--log_steps",
        "--log_iters",
        type=int,
        default=10,
        metavar="N",
        help="log every N steps (default: 10)",
    )
    add("--debug", action="store_true", help="also log accuracy and mIoU on the training batches")
    add(
        "--enable_ce",
        action="store_true",
        help="fix all randomness: SEED always does, and this fixes cuDNN too",
    )
    add("--use_vdl", action="store_true", help="write VisualDL logs")
    add("--vdl_log_dir", metavar="DIR", help="where (default: vdl_log); implies --use_vdl")
    add("--is_profiler", action="store_true", help="write a trace of steps 2 to 6")
    add("--profiler_path", metavar="FILE", help="where (default: seg.profiler); implies --is_profiler")


def run(args: argparse.Namespace, quantize: bool = False) -> int | None:
    cfg = config_from(args)
    if args.enable_ce:
        os.environ["FLAGS_cudnn_deterministic"] = "1"  # noqa: SIM112

    from pdseg_quant.engine.interruption import StopRequest

    with StopRequest.in_a_command():
        return _train(cfg, args, quantize)


def _train(cfg: Config, args: argparse.Namespace, quantize: bool) -> int | None:
    from pdseg_quant.workflows.launch import ranks_to_start, run_ranks

    device = "gpu" if args.use_gpu else cfg.DEVICE
    alone = cfg.MODEL.PADDLESEG and not args.use_gpu  # as PaddleSeg 2.x is without a launcher
    if count := ranks_to_start(1 if alone and args.ranks is None else args.ranks, device):
        return run_ranks(count, device)

    from pdseg_quant.workflows.train import train

    usual_log = args.save_dir or "vdl_log"  # PaddleSeg 2.x logs beside its checkpoints
    train(
        cfg,
        quantize=quantize,
        not_quant_pattern=args.not_quant_pattern if quantize else (),
        do_eval=args.do_eval,
        use_gpu=args.use_gpu,
        use_mpio=args.use_mpio,
        log_steps=args.log_steps,
        debug=args.debug,
        vdl_log_dir=args.vdl_log_dir or (usual_log if args.use_vdl else None),
        profiler_path=args.profiler_path or ("seg.profiler" if args.is_profiler else None),
    )
    return None
