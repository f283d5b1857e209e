"""Run as a rank: it fails if joining gives out a second address under the key of its first."""

import os

import numpy as np

from pdseg_quant.launcher import own_rank
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.ranks import Ranks

os.environ["PADDLE_DISTRI_BACKEND"] = "gloo"
with paddle.base.dygraph.guard():
    paddle.distributed.init_parallel_env()
store = paddle.base.core.create_or_get_global_tcp_store()
address = store.get(str(own_rank()))

ranks = Ranks()

assert store.get(str(own_rank())) == address
assert ranks.total(np.array([ranks.rank + 1])) == 3
