"""Draw a checkpoint's masks and overlays."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.options import add_config_arguments, add_device_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_device_arguments(parser, reader=False)
    parser.add_argument("--vis_dir", type=Path, default=Path("visual"), metavar="DIR", help="default: visual")
    parser.add_argument("--local_test", action="store_true", help="only the first 5 images")


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)

    from pdseg_quant.workflows.visualize import visualize

    count = visualize(cfg, args.vis_dir, 5 if args.local_test else None, args.use_gpu)
    print(f"Saved {count} masks and overlays to {args.vis_dir}")
