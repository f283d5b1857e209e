"""Warnings about a model that was exported faithfully, and is still not one to ship."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.deploy.endings import RAW
from pdseg_quant.deploy.summary import Report

# The quantized model is far from float beyond any of these.
_DROP, _RELATIVE_DROP, _LEAST_DROP = 0.05, 0.2, 0.01  # of the score
_AGREEMENT, _GENERATED_AGREEMENT, _MASK_IOU, _OUTPUT_ERROR = 0.9, 0.5, 0.8, 0.3
_CHANCE_CHANGES = 2  # so many of a few images may be near ties
_FEWEST_DECISIONS = 8  # fewer may well be of one class
_MOST_NAMED, _SHARE_OF_WORST = 5, 0.25


def quality_warnings(report: Report) -> Iterator[str]:
    decisions = report["files"][0]["compared"]
    if report["float_model"]["one_class"] and not report["generated"] and decisions >= _FEWEST_DECISIONS:
        yield (
            f"The float model itself predicts one class for nearly all {report['unit']}, so its agreement "
            "and its drop say little. Check the mean, the std and the channel order, that the model is "
            "trained, and that these images hold its other classes."
        )
    if report["quantized"] and (distance := _distance(report)):
        yield f"The quantized model is far from float: {distance}. {_blame(report)}"


def _distance(report: Report) -> str | None:
    """With labels the score decides, since training may move a model away from float and lose nothing."""
    worst = min(report["files"], key=lambda entry: entry["float_agreement"])
    changed = worst["compared"] - worst["float_agreeing"]
    beyond_chance = changed > _CHANCE_CHANGES
    if report["labelled"]:
        before, after = report["float_model"]["score"], min(entry["score"] for entry in report["files"])
        if before - after > max(min(_DROP, _RELATIVE_DROP * before), _LEAST_DROP) and beyond_chance:
            return f"its {report['metric']} is {100 * after:.2f} against {100 * before:.2f}"
        return None
    least = _GENERATED_AGREEMENT if report["generated"] else _AGREEMENT
    if worst["float_agreement"] < least and beyond_chance and report["task"] != RAW:  # it decides nothing
        return f"{worst['files'][0]} agrees with it on {worst['float_agreement']:.1%} of {report['unit']}"
    if (
        (iou := report["trained_model"]["float_iou"]) is not None
        and iou < _MASK_IOU
        and not report["generated"]
    ):
        return f"its masks have an mIoU of {100 * iou:.1f} with the float model's"
    errors = {
        name: error for entry in report["files"] for name, error in entry.get("output_errors", {}).items()
    }
    if far := [f"'{name}' differs by {error:.0%}" for name, error in errors.items() if error > _OUTPUT_ERROR]:
        return f"the output {', and '.join(far)}"
    return None


def _blame(report: Report) -> str:
    ranked = sorted(report["layers"], key=lambda layer: -layer["sensitivity"])[:_MOST_NAMED]
    named = [layer for layer in ranked if layer["sensitivity"] >= _SHARE_OF_WORST * ranked[0]["sensitivity"]]
    layers = ", ".join(f"'{layer['name']}' ({layer['sensitivity']:.0%})" for layer in named)
    return (
        f"The layers most at fault, with how far each alone moves the output, are {layers}. Give them more "
        "bits with QUANT.LAYER_BITS, or leave them in float with QUANT.NOT_QUANT_PATTERN."
    )
