"""Distillation, mutual learning, pruning, fixed statistics and model files, alone and together."""

import shutil

import numpy as np
import onnx
import pytest
from support.projects import assert_identical, records, tensors

from pdseg_quant import UserError, evaluate, export, train
from pdseg_quant.data.sampler import training_batches
from pdseg_quant.data.samples import train_samples
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.members import TEACHER, alone
from pdseg_quant.programs.simulator import Simulator

SHORT = {"SOLVER.NUM_EPOCHS": 2, "SOLVER.LR": 1e-3}
EVERYTHING = {
    **SHORT,
    "TRAIN.SNAPSHOT_EPOCH": 1,
    "DISTILL.WEIGHT": 0.5,
    "MUTUAL.ENABLE": True,
    "MUTUAL.LOSS": "js",
    "MUTUAL.OPTIMIZER": "sgd",
    "PRUNE.RATIO": 0.25,
    "TRAIN.PRECISE_BN_BATCHES": 2,
    "QUANT.WEIGHT_BITS": 4,
    "QUANT.ACTIVATION_QUANTIZER": "pact",
    "QUANT.FREEZE_RANGES_AT": 0.5,
    "QUANT.FREEZE_NORMS_AT": 0.5,
}


@pytest.mark.parametrize("task", ["segmentation", "retrieval", "video"])
def test_all_methods_combine_and_resume_exactly(trained_task, task, tmp_path):
    project, in_float = trained_task(task)
    settings = {**EVERYTHING, "TRAIN.PRETRAINED_MODEL_DIR": in_float.final}
    straight = train(project.cfg(settings, tmp_path / "straight"), quantize=True, log_steps=1)
    halfway = shutil.copytree(tmp_path / "straight" / "1", tmp_path / "halfway")
    resumed = train(
        project.cfg({**settings, "TRAIN.RESUME_MODEL_DIR": halfway}, tmp_path / "resumed"), quantize=True
    )
    assert_identical(resumed.final, straight.final)

    graph, earlier = load_checkpoint(straight.final).graph, tensors(halfway)
    teacher, original = alone(graph, TEACHER), freeze(load_checkpoint(in_float.final).graph)
    assert teacher == original
    for key, array in original.weights.items():
        np.testing.assert_array_equal(teacher.weights[key], array, key)

    moved = {key for key in earlier if not np.array_equal(earlier[key], graph.weights[key])}
    assert {"stem.0.weight", "peer::stem.0.weight"} <= moved
    assert not moved & graph.range_keys and not [key for key in moved if key.endswith(("_mean", "_variance"))]
    assert len(graph.weights["deep.0.weight"]) < len(original.weights["deep.0.weight"])
    assert {"stem.0.weight/moment1", "peer::stem.0.weight/velocity"} <= tensors(
        straight.final, "optimizer"
    ).keys()
    assert (
        min(
            records(tmp_path / "straight", "train")[-1][name]
            for name in ("distill_loss", "peer::mutual_loss")
        )
        > 0
    )


def test_a_teacher_alone_trains_a_student_from_scratch(trained_task, tmp_path):
    project, teacher = trained_task("classification")
    unlabelled = tmp_path / "unlabelled.txt"
    unlabelled.write_text("".join(f"{line.split()[0]}\n" for line in (project.data / "train.txt").open()))
    settings = {
        "DISTILL.TEACHER": teacher.final,
        "DISTILL.WEIGHT": 1,
        "DATASET.TRAIN_FILE_LIST": unlabelled,
        "SEED": 1,
    }
    student = train(
        project.cfg({**settings, "SOLVER.NUM_EPOCHS": 20, "TRAIN.SNAPSHOT_EPOCH": 20}, tmp_path), do_eval=True
    )
    assert student.best_score > 0.7


def test_both_students_are_evaluated_and_either_ships(trained_task, tmp_path):
    project, other = trained_task("classification")
    settings = {**SHORT, "MUTUAL.ENABLE": True, "MUTUAL.PEER": other.final}
    result = train(project.cfg(settings, tmp_path / "run"), do_eval=True)
    scores = [records(tmp_path / "run", phase)[-1]["top1"] for phase in ("eval", "eval_peer")]
    assert scores[0] < scores[1]
    for student, score in enumerate(scores, 1):
        cfg = project.cfg(
            {"TEST.TEST_MODEL": result.final, "TEST.STUDENT": student, "FREEZE.SAVE_DIR": tmp_path / "out"}
        )
        assert evaluate(cfg).score == score
    assert export(cfg)["files"][0]["score"] == scores[1]
    with pytest.raises(UserError, match=r"trained without MUTUAL\.ENABLE"):
        evaluate(project.cfg({"TEST.TEST_MODEL": other.final, "TEST.STUDENT": 2}))


def test_a_pruned_checkpoint_quantizes_and_is_not_pruned_again(project, float_run, tmp_path, caplog):
    settings = {**SHORT, "PRUNE.FLOPS_RATIO": 0.2, "TRAIN.PRECISE_BN_BATCHES": 2}
    pruned = train(
        project.cfg({**settings, "TRAIN.PRETRAINED_MODEL_DIR": float_run.final}, tmp_path / "float")
    )
    quantized = train(
        project.cfg({**settings, "TRAIN.PRETRAINED_MODEL_DIR": pruned.final}, tmp_path / "quant"),
        quantize=True,
    )
    whole, thin, rounded = (tensors(run.final) for run in (float_run, pruned, quantized))
    assert caplog.text.count("GFLOPs") == 1
    assert sum(x.size for x in thin.values()) < sum(x.size for x in whole.values())
    assert all(rounded[key].shape == thin[key].shape for key in thin)


def test_precise_bn_gives_the_statistics_of_its_batches(trained_task, tmp_path):
    project, _ = trained_task("classification")
    cfg = project.cfg(
        {"SOLVER.NUM_EPOCHS": 1, "TRAIN.PRECISE_BN_EPOCH": 1, "TRAIN.PRECISE_BN_BATCHES": 3}, tmp_path
    )
    graph, samples = load_checkpoint(train(cfg).final).graph, train_samples(cfg)
    images = np.stack(
        [samples.load(*ticket)["image"] for batch in training_batches(cfg, samples, 1) for ticket in batch]
    )
    normalized = Simulator(graph).tensors(images, ["stem.0"])["stem.0"]
    np.testing.assert_allclose(graph.weights["stem.1._mean"], normalized.mean(axis=(0, 2, 3)), atol=1e-5)
    np.testing.assert_allclose(graph.weights["stem.1._variance"], normalized.var(axis=(0, 2, 3)), rtol=1e-4)


def test_a_model_file_with_a_softmax_trains_its_quantized_copy(trained_task, tmp_path, caplog):
    project, in_float = trained_task("classification")
    export(project.cfg({"TEST.TEST_MODEL": in_float.final, "FREEZE.SAVE_DIR": tmp_path / "float"}))
    model = onnx.load(tmp_path / "float" / "model.onnx")
    model.graph.node.append(
        onnx.helper.make_node("Softmax", [model.graph.output[0].name], ["shares"], axis=1)
    )
    model.graph.output[0].name = "shares"
    onnx.save(model, tmp_path / "theirs.onnx")

    settings = {**SHORT, "MODEL.MODEL_NAME": "", "TRAIN.EXPORT_EPOCH": 1, "FREEZE.FORMATS": ["onnx", "mnn"]}
    cfg = project.cfg({**settings, "TRAIN.PRETRAINED_MODEL_DIR": tmp_path / "theirs.onnx"}, tmp_path / "run")
    assert (cfg.DISTILL.WEIGHT, cfg.DISTILL.TEMPERATURE) == (0.9, 20)
    result = train(cfg, quantize=True)

    exports = records(tmp_path / "run", "export")
    assert [line["epoch"] for line in exports] == [1, 2]
    assert [exports[-1]["onnx"], exports[-1]["mnn"]] == pytest.approx([in_float.best_score] * 2, abs=0.1)
    report = export(project.cfg({"TEST.TEST_MODEL": result.final, "FREEZE.SAVE_DIR": tmp_path / "quant"}))
    assert report["float_model"]["score"] == in_float.best_score
    assert "Softmax" in {node.op_type for node in onnx.load(tmp_path / "quant" / "model.onnx").graph.node}
    with pytest.raises(UserError, match=r"gives \[1, 4\] for one image.*NUM_CLASSES"):
        evaluate(project.cfg({"TEST.TEST_MODEL": tmp_path / "theirs.onnx", "DATASET.NUM_CLASSES": 5}))
