"""The `pdseg-quant` command. Each subcommand is a module here that parses arguments and prints."""

from __future__ import annotations

import argparse
import importlib
import logging
import signal
import sys
from collections.abc import Sequence

from pdseg_quant.cli.console import log_to_console
from pdseg_quant.cli.options import reclaim_overrides
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.installation import import_failure
from pdseg_quant.launcher import own_rank

COMMANDS = (
    "quantize",
    "demo",
    "init",
    "check",
    "train",
    "train_quant",
    "eval",
    "eval_quant",
    "vis",
    "export_model",
    "infer",
    "compress",
    "report",
    "doctor",
)

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in COMMANDS}
    if not argv or argv[0] not in modules:
        _overview(modules).parse_args(argv or ["--help"])
    command = modules[argv[0]]
    parser = argparse.ArgumentParser(f"pdseg-quant {argv[0]}", description=command.__doc__)
    command.add_arguments(parser)
    args = parser.parse_intermixed_args(getattr(command, "joined", list)(argv[1:]))
    reclaim_overrides(args)
    leads = own_rank() == 0
    log_to_console(errors_only=not leads)
    from pdseg_quant.data.memory import enough_memory

    try:
        with enough_memory(f"`{argv[0]}`", "Free some, or lower BATCH_SIZE or the crop sizes."):
            return command.run(args) or 0
    except (UserError, RunError) as error:
        if leads or not error.on_all_ranks:
            log.error(error)
        return error.exit_code
    except ModuleNotFoundError as error:  # the model zoo imports Paddle directly
        if error.name != "paddle":
            raise
        log.error(import_failure(error))
        return UserError.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _overview(modules: dict) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pdseg-quant", description="Quantization-aware training, with exports measured on your runtime."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in modules.items():
        commands.add_parser(name, help=module.__doc__)
    return parser
