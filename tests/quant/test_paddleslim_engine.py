"""The real PaddleSlim as an engine, and as the oracle for our legacy scheme."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.projects import tensors

from pdseg_quant import Predictor, UserError, evaluate, export, train
from pdseg_quant.data.samples import train_samples
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.graph.core import INPUT
from pdseg_quant.programs.builder import build_training
from pdseg_quant.programs.forward import SAMPLE_SEEDS, sample_seeds
from pdseg_quant.programs.optimizer import LEARNING_RATE, Optimizer
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.tasks.task import LABEL


def first_step(cfg, start):
    """One batch's scores, then every tensor after its update, from ranges that the batch must move."""
    graph = place_quantizers(start.graph, QuantSettings.from_config(cfg.QUANT))
    graph = replace(graph, weights=graph.weights | {key: np.float32([2.0]) for key in graph.range_keys})
    session, optimizer = Session(), Optimizer(graph.weights, start.policies, cfg.SOLVER)
    session.write(graph.weights | optimizer.initial_state() | optimizer.empty_buckets())
    programs = build_training(graph, optimizer, task_for(cfg), cfg, session, Ranks())
    tickets = [(1, index) for index in range(4)]
    samples = [train_samples(cfg).load(*ticket) for ticket in tickets]
    images, labels = (np.stack([sample[name] for sample in samples]) for name in ("image", "label"))
    feed = {INPUT: images, LABEL: labels.astype(np.int64)}
    (scores,) = session.run(
        programs.gradients, feed | {SAMPLE_SEEDS: sample_seeds(0, tickets)}, [programs.scores]
    )
    session.run(programs.update, {LEARNING_RATE: np.float32([0.1])})
    return graph, programs.gradients, scores, session.read(graph.weights)


@pytest.mark.parametrize("patterns", [[], ["last_conv"]])
def test_the_legacy_scheme_gives_paddleslims_logits_scales_and_first_update(project, float_run, patterns):
    start = load_checkpoint(float_run.final)
    common = {"SOLVER.OPTIMIZER": "sgd", "QUANT.NOT_QUANT_PATTERN": patterns, "FREEZE.FORMATS": ["paddle"]}
    graph, _, our_scores, ours = first_step(project.cfg({**common, "QUANT.SCHEME": "legacy"}), start)
    _, program, their_scores, theirs = first_step(
        project.cfg({**common, "QUANT.ENGINE": "paddleslim"}), start
    )

    assert [op.type for op in program.global_block().ops].count("quantize_linear") == 2 * (4 - len(patterns))
    # The two order their float32 operations differently, so a rare value rounds to the next step.
    assert np.linalg.norm(our_scores - their_scores) < 1e-3 * np.linalg.norm(their_scores)
    for key, before in graph.weights.items():
        change = np.linalg.norm(theirs[key] - before)
        assert (
            np.linalg.norm(ours[key] - theirs[key]) < (1e-3 if key in graph.range_keys else 1e-2) * change
        ), key


def test_it_trains_resumes_evaluates_freezes_and_exports(project, float_run, tmp_path):
    settings = {
        "QUANT.ENGINE": "paddleslim",
        "FREEZE.FORMATS": ["paddle"],
        "FREEZE.SAVE_DIR": tmp_path / "export",
        "SOLVER.LR": 1e-3,
        "TRAIN.PRETRAINED_MODEL_DIR": float_run.best_model,
        "TEST.TEST_MODEL": tmp_path / "run" / "best_model",
    }
    cfg = project.cfg(settings, tmp_path / "run")
    run = train(cfg, quantize=True, do_eval=True)
    again = project.cfg({**settings, "TRAIN.RESUME_MODEL_DIR": tmp_path / "run" / "2"}, tmp_path / "again")
    for key, array in tensors(train(again, quantize=True).final).items():
        np.testing.assert_array_equal(array, tensors(run.final)[key], key)

    assert evaluate(cfg).mean_iou == run.best_score > float_run.best_score - 0.03
    assert evaluate(cfg, convert=True).mean_iou == pytest.approx(run.best_score, abs=0.005)
    (entry,) = export(cfg)["files"]
    assert "PaddleSlim" in entry["runtime"] and entry["agreement"] > 0.99
    assert json.loads((tmp_path / "export" / "report.json").read_text())["quantized"]
    assert Predictor(tmp_path / "export").predict(next((project.data / "images").iterdir())).shape == (32, 32)


@pytest.mark.parametrize("setting", [{"QUANT.WEIGHT_BITS": 4}, {"FREEZE.FORMATS": ["onnx"]}])
def test_it_refuses_what_is_not_the_legacy_recipe(project, setting):
    with pytest.raises(UserError, match=r"legacy recipe alone.*QUANT\.SCHEME legacy"):
        project.cfg({"QUANT.ENGINE": "paddleslim", "FREEZE.FORMATS": ["paddle"], **setting})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("QUANT.LAYER_BITS", "stem=W4"),
        ("QUANT.ACTIVATION_QUANTIZER", "pact"),
        ("QUANT.CALIBRATION", "mse"),
        ("QUANT.NUM_EPOCHS", 0),
        ("DISTILL.WEIGHT", 0.5),
        ("MUTUAL.ENABLE", True),
        ("PRUNE.RATIO", 0.1),
        ("MODEL.FP16", True),
    ],
)
def test_what_paddleslim_cannot_do_is_refused(project, key, value):
    with pytest.raises(UserError, match=f"{key} cannot be"):
        project.cfg({"QUANT.ENGINE": "paddleslim", "FREEZE.FORMATS": "paddle", key: value})
