"""Running a loss and its gradient through an Executor, and the NumPy to check them with."""

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.paddle_api import paddle


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)


def numerical_gradient(function, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in nudges], x.shape)


def run(build_loss, heads, labels):
    """The loss that `build_loss(heads, labels)` makes, then its gradient for each head."""
    feed = {f"head{i}": head.astype(np.float32) for i, head in enumerate(heads)}
    feed |= {f"label{i}": label for i, label in enumerate(labels)}
    with paddle_api.static_mode(), paddle.static.program_guard(program := paddle.static.Program()):
        inputs = [paddle.static.data(name, [-1, *x.shape[1:]], x.dtype.name) for name, x in feed.items()]
        scores = inputs[: len(heads)]
        for head in scores:
            head.stop_gradient = False
        loss = build_loss(scores, inputs[len(heads) :])
        fetch = [loss, *paddle.static.gradients(loss, scores)]
        return paddle.static.Executor(paddle.CPUPlace()).run(
            program, feed, fetch, scope=paddle.static.Scope()
        )
