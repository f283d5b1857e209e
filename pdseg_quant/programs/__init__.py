"""Paddle Programs: made from a Graph, read into one, and run on one device or many."""

import pdseg_quant.paddle_api  # noqa: F401  (it quiets Paddle, so it must be the first to import it)
