"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from pdseg_quant.cli.paddleseg_flags import paddleseg_config, refuse_flags

if TYPE_CHECKING:
    from pdseg_quant.config import Config


def add_config_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--cfg", "--config", metavar="FILE", required=required, help="the YAML config: ours or PaddleSeg's"
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="settings that replace the file's")


def config_from(args: argparse.Namespace) -> Config:
    from pdseg_quant.config import load_config
    from pdseg_quant.config.paddleseg.files import is_paddleseg

    if args.cfg and is_paddleseg(Path(args.cfg)):
        return paddleseg_config(args)
    refuse_flags(args)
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
    """These flags swallow every word after them, so hand back those from the first config key on."""
    for flag in ("not_quant_pattern", "opts"):
        words = getattr(args, flag, None) or []
        for index, word in enumerate(words):
            if re.fullmatch(r"[A-Z]{3}[A-Z0-9_.]*", word):
                setattr(args, flag, words[:index])
                args.overrides = [*args.overrides, *words[index:]]
                break
