"""Networks as `paddle.nn` layers, and the pretrained and legacy weights that fit them."""

import pdseg_quant.paddle_api  # noqa: F401  (it must see the environment before Paddle is imported)
