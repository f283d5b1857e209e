"""Write lists, class names and a config for a folder of data."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the images and their labels; only read")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where the files are written")
    parser.add_argument("--seed", type=int, default=0, help="decides the split, if the data has none")


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.data.starter import write_starter

    write_starter(args.folder, args.out, args.seed)
    print(f"Next: pdseg-quant train --cfg {shlex.quote(str(args.out / 'config.yaml'))} --do_eval")
