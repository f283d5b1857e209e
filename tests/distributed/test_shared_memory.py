"""Two ranks that each update a shard in shared memory, against two that sum through Gloo and update all."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.projects import assert_identical, run, tensors

from pdseg_quant.programs import buckets


@pytest.fixture(scope="module")
def runs(project, tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("sharing"), Path(__file__).with_name("sharing.py")
    launcher = ["-m", "paddle.distributed.launch", "--host", "127.0.0.1", "--nproc_per_node", "2"]
    status, output = run([sys.executable, *launcher, script, project.config], folder)
    assert status == 0, output
    assert output.count("On rank 1: The ranks cannot share memory: not here.") == 2, output
    return folder


@pytest.mark.parametrize("other", ["gloo", "resumed"])
def test_qat_has_the_same_bits(runs, other):
    assert_identical(runs / "learned_shared/final", runs / f"learned_{other}/final")


@pytest.mark.parametrize("sharded", ["shared", "by_one"])
def test_accumulated_gradients_are_clipped_by_the_norm_of_all_shards(runs, sharded):
    for file in ("model", "optimizer"):
        shared, gloo = (tensors(runs / f"clipped_{way}/final", file) for way in (sharded, "gloo"))
        for key in gloo:
            np.testing.assert_allclose(shared[key], gloo[key], atol=1e-4, err_msg=key)


def test_shards_are_even_and_keep_the_weights_order():
    shards = buckets._dealt({"a": 1, "b": 9, "c": 4, "d": 6, "e": 2}, 2)
    assert [list(shard) for shard in shards] == [["b", "e"], ["a", "c", "d"]]
