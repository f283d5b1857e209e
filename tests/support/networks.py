"""Small configs and models for the tests of pdseg_quant.models."""

import numpy as np

from pdseg_quant.config import load_config
from pdseg_quant.models.registry import build_model
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.simulator import Simulator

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


def assert_is_the_layer(graph, layer, size):
    """Built-in networks are traced once and not checked when a run starts, so this is their proof."""
    images = np.random.default_rng(0).normal(size=(2, graph.channels, *size[::-1])).astype("f")
    layer.set_state_dict(graph.weights)
    layer.eval()
    heads = layer(paddle.to_tensor(images))
    found = Simulator(graph).tensors(images, graph.outputs)
    for name, head in zip(graph.outputs, heads if isinstance(heads, list | tuple) else [heads], strict=True):
        np.testing.assert_allclose(found[name], head.numpy(), rtol=0, atol=1e-3 * np.abs(head.numpy()).max())


def shapes(layer):
    return {path: tuple(value.shape) for path, value in layer.named_parameters()}
