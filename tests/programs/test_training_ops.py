"""The optimizer's updates against NumPy, and dropout's masks."""

import numpy as np
import pytest
from support.graphs import Builder

from pdseg_quant import load_config, paddle_api
from pdseg_quant.graph.core import INPUT
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs import buckets
from pdseg_quant.programs import optimizer as optimizers
from pdseg_quant.programs.forward import SAMPLE_SEEDS, ForwardBuilder, sample_seeds
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session


@pytest.mark.parametrize("kind", ["sgd", "adam"])
def test_updates_follow_the_formulas(kind, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_FLOATS", 10)  # so that there are two buckets
    settings = {"SOLVER.OPTIMIZER": kind, "SOLVER.WEIGHT_DECAY": 0.1, "SOLVER.ACCUMULATION_STEPS": 2}
    solver = load_config(None, {"TRAIN_CROP_SIZE": (8, 8), "EVAL_CROP_SIZE": (8, 8), **settings}).SOLVER
    rng = np.random.default_rng(0)
    weights = {
        key: rng.normal(size=shape).astype("f") for key, shape in {"a": (2, 3), "b": (4,), "c": (5,)}.items()
    }
    policies = {
        "a": optimizers.Policy(),
        "b": optimizers.Policy(decay=0.0),
        "c": optimizers.Policy(rate_factor=0.5),
    }
    optimizer, session, gather = (
        optimizers.Optimizer(weights, policies, solver),
        Session(),
        paddle_api.new_program(),
    )
    session.write(weights | optimizer.initial_state() | optimizer.empty_buckets())
    with paddle_api.building(gather):
        optimizer.buckets.fill(
            [(key, paddle.static.data(f"d{key}", weights[key].shape)) for key in weights], Ranks()
        )
    update = optimizer.update_program(Ranks())
    first, second = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)

    for step, rate in enumerate([0.1, 0.05, 0.2], 1):
        parts = [
            {f"d{key}": rng.normal(size=w.shape).astype("f") for key, w in weights.items()} for _ in range(2)
        ]
        for part in parts:
            session.run(gather, part)
        session.run(update, {optimizers.LEARNING_RATE: np.float32([rate])})
        for key, weight in weights.items():
            gradient = (parts[0][f"d{key}"] + parts[1][f"d{key}"]) / 2 + (0 if key == "b" else 0.1) * weight
            first[key] = 0.9 * first[key] + gradient
            second[key] = 0.999 * second[key] + 0.001 * gradient**2
            adam = 0.1 * first[key] / (1 - 0.9**step) / (np.sqrt(second[key] / (1 - 0.999**step)) + 1e-8)
            weights[key] = weight - rate * (0.5 if key == "c" else 1) * (
                first[key] if kind == "sgd" else adam
            )

    for key, array in session.read(weights).items():
        np.testing.assert_allclose(array, weights[key], atol=2e-5)


def test_a_dropout_mask_depends_on_its_sample_alone():
    net, session = Builder(), Session()
    net.op("dropout", INPUT, rate=0.25)
    network = ForwardBuilder(net.graph(), (64, 64), session, dropout=True).build()

    def masks(tickets):
        feed = {INPUT: np.ones((len(tickets), 3, 64, 64), "f"), SAMPLE_SEEDS: sample_seeds(0, tickets)}
        return session.run(network.program, feed, network.outputs)[0].reshape(len(tickets), -1)

    together = masks([(1, 5), (1, 6), (2, 5)])
    np.testing.assert_array_equal(masks([(2, 5)])[0], together[2])
    np.testing.assert_allclose(np.unique(together), [0, 4 / 3], rtol=1e-6)
    np.testing.assert_allclose((together == 0).mean(axis=1), 0.25, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(together), np.eye(3), atol=0.04)
