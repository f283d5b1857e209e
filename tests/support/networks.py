"""Small configs and models for the tests of pdseg_quant.models."""

from pdseg_quant.config import load_config
from pdseg_quant.models.registry import build_model
from pdseg_quant.paddle_api import paddle

SIZES = {"TRAIN_CROP_SIZE": (65, 65), "EVAL_CROP_SIZE": (97, 65)}


def model_config(name, options=(), **model_options):
    """`options` are dotted keys below MODEL, or whole keys if they start with a dot."""
    options = {**dict(options), **model_options, "MODEL_NAME": name}
    keys = {key[1:] if key.startswith(".") else f"MODEL.{key}": value for key, value in options.items()}
    return load_config(None, SIZES | keys)


def hollow_model(cfg, outputs=19):
    """Its parameters have shapes but no values, so it builds at once."""
    with paddle.LazyGuard():
        return build_model(cfg, outputs)


def shapes(layer):
    return {path: tuple(value.shape) for path, value in layer.named_parameters()}
