"""Find the cheapest quantization whose exported file stays within a drop in score."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from pdseg_quant.cli.options import add_config_arguments, add_device_arguments, config_from
from pdseg_quant.cli.paddleseg_flags import add_training_flags
from pdseg_quant.errors import RunError

if TYPE_CHECKING:
    from pdseg_quant.workflows.compression.search import CompressResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_device_arguments(parser)
    add_training_flags(parser, gentler=True)
    add = parser.add_argument
    add(
        "--max_drop",
        type=float,
        required=True,
        metavar="POINTS",
        help="of mIoU, top-1 or recall, such as 0.5",
    )
    add("--runtime", type=str.lower, default="onnx", help="one of FREEZE.FORMATS' values (default: onnx)")
    add("--budget_minutes", type=float, metavar="N", help="stop searching after this; run again to go on")


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)
    from pdseg_quant.deploy.contents import REPORT
    from pdseg_quant.report.table import summary
    from pdseg_quant.workflows.compression.search import compress

    result = compress(
        cfg,
        max_drop=args.max_drop,
        runtime=args.runtime,
        budget_minutes=args.budget_minutes,
        use_gpu=args.use_gpu,
        use_mpio=args.use_mpio,
    )
    print(f"\nDrops in {result.metric} on {args.runtime}, on the half of the validation data that chose:")
    for title, drop in result.tries.items():
        print(f"{drop:8.2f}  {title}{'  (kept)' if title == result.recipe else ''}")
    print(
        f"On the held-out half: {100 * result.score:.2f} against {100 * result.float_score:.2f} in float, a "
        f"drop of {result.drop:.2f}.\n"
    )
    report = json.loads((result.folder / REPORT).read_bytes()) | {"folder": result.folder}
    print(f"{summary(report, result.warnings)}\nThe config that repeats it is {result.config}")
    if not result.met:
        raise RunError(f"The target of {args.max_drop:g} points was missed. {_advice(result, args.max_drop)}")


def _advice(result: CompressResult, max_drop: float) -> str:
    if result.out_of_time:
        return "The time ran out, and the best try so far was exported. Run the same command to go on."
    if result.tries[result.recipe] <= max_drop:
        return (
            "The exported try fits on the half that chose it, but not on the held-out half. Run again with a "
            "lower --max_drop to go on to safer recipes, or add validation data."
        )
    return "No recipe fits, and the best was exported. Raise QUANT.NUM_EPOCHS, or allow a larger drop."
