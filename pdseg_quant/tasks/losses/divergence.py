"""How far one network's class distribution is from another's.

Each takes two tensors of logits with the classes on axis 1, and gives the mean over samples and pixels. Only
`own` gets a gradient.
"""

from __future__ import annotations

from pdseg_quant.paddle_api import Value, paddle, without_gradient

F = paddle.nn.functional

_TINY = 1e-30  # under a logarithm


def kl_divergence(own: Value, other: Value, temperature: float = 1.0) -> Value:
    """KL(other || own), times temperature², which keeps the gradient's size whatever the temperature."""
    target = _target(own, other, temperature)
    # On a CPU this fused kernel is twice as fast as anything built on log_softmax.
    crossed = F.cross_entropy(own / temperature, target, reduction="none", soft_label=True, axis=1)
    return (crossed.mean() - _entropy(target)) * temperature**2


def js_divergence(own: Value, other: Value) -> Value:
    ours, theirs = F.softmax(own, axis=1), _target(own, other, 1.0)
    return _entropy((ours + theirs) / 2) - (_entropy(ours) + _entropy(theirs)) / 2


def _target(own: Value, other: Value, temperature: float) -> Value:
    if other.shape[2:] != own.shape[2:]:
        other = F.interpolate(other, own.shape[2:], mode="bilinear", align_corners=True)
    return without_gradient(F.softmax(other / temperature, axis=1))


def _entropy(shares: Value) -> Value:
    return -(shares * paddle.log(shares + _TINY)).sum(axis=1).mean()
