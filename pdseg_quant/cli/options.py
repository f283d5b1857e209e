"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pdseg_quant.config import Config


def add_config_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument("--cfg", metavar="FILE", required=required, help="the YAML config")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="settings that replace the file's")


def config_from(args: argparse.Namespace) -> Config:
    from pdseg_quant.config import load_config

    return load_config(args.cfg, args.overrides)


def add_device_arguments(parser: argparse.ArgumentParser, reader: bool = True) -> None:
    parser.add_argument("--use_gpu", action="store_true", help="run on the GPU")
    if reader:
        parser.add_argument("--use_mpio", action="store_true", help="read data in processes, not threads")


def add_pattern_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--not_quant_pattern",
        nargs="+",
        default=[],
        metavar="PATTERN",
        help="leave in float the layers whose path contains one of these; a checkpoint remembers them",
    )


def reclaim_overrides(args: argparse.Namespace) -> None:
    """--not_quant_pattern swallows every word after it, so hand back those from the first config key on."""
    words = getattr(args, "not_quant_pattern", None) or []
    for index, word in enumerate(words):
        if re.fullmatch(r"[A-Z]{3}[A-Z0-9_.]*", word):
            args.not_quant_pattern, args.overrides = words[:index], [*args.overrides, *words[index:]]
            return
