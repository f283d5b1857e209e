"""What to quantize and how finely."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pdseg_quant.config import Config
from pdseg_quant.config.loading import checked_value
from pdseg_quant.config.targets import Target, target_named
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import WEIGHTED_OPS

_PADDLESLIM_OPS = {
    "conv2d": "conv",
    "depthwise_conv2d": "depthwise",
    "conv2d_transpose": "conv_transpose",
    "mul": "linear",
    "matmul": "linear",
    "matmul_v2": "linear",
}
_PADDLESLIM_FIXED = {
    "weight_quantize_type": "channel_wise_abs_max",
    "activation_quantize_type": "moving_average_abs_max",
    "dtype": "int8",
    "window_size": 10000,
    "for_tensorrt": False,
    "is_full_quantize": False,
    "onnx_format": True,
}
_CONFIG_FIELDS = (
    "scheme",
    "weight_bits",
    "activation_bits",
    "layer_bits",
    "full_weight_range",
    "moving_rate",
    "not_quant_pattern",
)


@dataclass(frozen=True)
class QuantSettings:
    scheme: str = "integer"
    weight_bits: int = 8
    activation_bits: int = 8
    layer_bits: tuple[str, ...] = ()
    full_weight_range: bool = False
    weight_quantizer: str = "auto"
    activation_quantizer: str = "auto"
    moving_rate: float = 0.9
    not_quant_pattern: tuple[str, ...] = ()
    layer_kinds: frozenset[str] = WEIGHTED_OPS | {"depthwise"}
    target_name: str = "x86"
    rounds_scores: bool = False  # those of a last linear layer, even where its kernel can write floats

    @property
    def target(self) -> Target:
        return target_named(self.target_name, self.scheme)

    @classmethod
    def from_config(cls, quant: Config) -> QuantSettings:
        names = (*_CONFIG_FIELDS, "weight_quantizer", "activation_quantizer")
        return cls(**{name: quant[name.upper()] for name in names}, target_name=quant.TARGET)

    @classmethod
    def from_paddleslim(cls, config: Mapping[str, Any]) -> QuantSettings:
        """From PaddleSlim's config keys, plus `scheme`, `layer_bits` and `full_weight_range`."""
        # A learned range would have to be among the parameters of the user's optimizer.
        fields: dict[str, Any] = {"weight_quantizer": "abs_max", "activation_quantizer": "moving_average"}
        fields["rounds_scores"] = True  # programs may rely on the quantizer that ends `convert`'s Graph
        for key, value in config.items():
            if key in _CONFIG_FIELDS:
                fields[key] = checked_value(f"QUANT.{key.upper()}", value, "the quant_aware config")
            elif key == "quantize_op_types":
                if unknown := set(value) - _PADDLESLIM_OPS.keys():
                    raise UserError(f"quantize_op_types takes {', '.join(_PADDLESLIM_OPS)}, not {unknown}.")
                fields["layer_kinds"] = frozenset(_PADDLESLIM_OPS[name] for name in value)
            elif key not in _PADDLESLIM_FIXED:
                known = ", ".join([*_CONFIG_FIELDS, "quantize_op_types", *_PADDLESLIM_FIXED])
                raise UserError(f"Unknown key {key!r} in the quant_aware config. The keys are {known}.")
            elif value != _PADDLESLIM_FIXED[key]:
                raise UserError(f"quant_aware supports only {key}={_PADDLESLIM_FIXED[key]!r}, not {value!r}.")
        return cls(**fields)
