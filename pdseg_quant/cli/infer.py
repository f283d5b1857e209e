"""Run an exported model on images or clips: masks, the top classes, or embeddings."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.options import add_config_arguments

# deploy.yaml holds the real sizes, so without --cfg the user need not give these required keys.
_STAND_INS = ["TRAIN_CROP_SIZE", (1, 1), "EVAL_CROP_SIZE", (1, 1)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, required=False)
    add = parser.add_argument
    add("--input", action="append", metavar="PATH", help="an image, clip, folder or list; may be repeated")
    add("--model_dir", metavar="DIR", help="the exported folder (default: FREEZE.SAVE_DIR)")
    add("--runtime", help="one of the exported formats (default: onnx, if it was exported)")
    add("--output_dir", type=Path, metavar="DIR", help="default: masks for segmentation, else predictions")
    add("--top_k", type=int, metavar="K", help="classes to give for each image or clip (default: 5)")
    add("--threads", type=int, metavar="N", help="default: all cores")


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.config import load_config
    from pdseg_quant.deploy.inference import infer
    from pdseg_quant.launcher import rank_count

    cfg = load_config(args.cfg, args.overrides if args.cfg else _STAND_INS + args.overrides)
    count, saved = infer(
        cfg, args.input or (), args.output_dir, args.model_dir, args.runtime, args.top_k, args.threads
    )
    share = " (this rank's share)" if rank_count() > 1 else ""
    print(f"Saved {count} prediction{'s' * (count != 1)} to {saved}{share}")
