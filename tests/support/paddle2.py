"""Lets PaddleSeg 2.8's losses, metrics and training loop run on Paddle 3, with their code unchanged."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from pdseg_quant.paddle_api import paddle


@contextmanager
def as_in_paddle_2():
    """There a sum had the shape [1], and the right operand took the type of the left one."""

    def casting(operator):
        return lambda a, b: operator(
            a, b.astype(a.dtype) if isinstance(b, paddle.Tensor) and b.dtype != a.dtype else b
        )

    concat, numpy = paddle.concat, paddle.Tensor.numpy
    patches = [
        (
            paddle,
            "concat",
            lambda parts, *args, **kw: concat([x if x.ndim else x[None] for x in parts], *args, **kw),
        ),
        (paddle.Tensor, "numpy", lambda tensor, *args: numpy(tensor, *args).reshape(tensor.shape or [1])),
        (paddle.Tensor, "__int__", lambda tensor: int(tensor.item())),
        (paddle.Tensor, "__float__", lambda tensor: float(tensor.item())),
        *((paddle.Tensor, name, casting(getattr(paddle.Tensor, name))) for name in ("__add__", "__mul__")),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield
