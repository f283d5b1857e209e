"""Training on one rank, through the Python API."""

import re
import shutil

import numpy as np
import pytest
from support.projects import assert_identical, records, tensors

from pdseg_quant import RunError, UserError, evaluate, train
from pdseg_quant.data import lists
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.engine.run_folder import RunFolder

ONE_EPOCH = {"SOLVER.NUM_EPOCHS": 1}


def names_in(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_float_training_learns_and_qat_keeps_the_score(project, float_run, quant_run):
    assert float_run.best_score > 0.6
    assert quant_run.best_score > float_run.best_score - 0.03
    assert names_in(quant_run.final.parent) == ["2", "4", "best_model", "final", "latest", "metrics.jsonl"]
    assert quant_run.best_score == max(line["mIoU"] for line in records(quant_run.final.parent, "eval"))

    cfg = project.cfg({"TEST.TEST_MODEL": quant_run.best_model})
    trained, frozen = evaluate(cfg), evaluate(cfg, convert=True)
    assert trained.mean_iou == quant_run.best_score
    assert frozen.mean_iou == pytest.approx(trained.mean_iou, abs=2e-3)


@pytest.mark.parametrize("quantize", [False, True])
def test_two_epochs_and_a_resume_equal_four_bit_for_bit(project, tmp_path, quantize):
    straight = train(project.cfg(out=tmp_path / "straight"), quantize=quantize, do_eval=True, log_steps=4)
    assert "dropout" in {node.op for node in load_checkpoint(straight.final).graph.nodes}
    cut = shutil.copytree(
        tmp_path / "straight", tmp_path / "cut", ignore=shutil.ignore_patterns("4", "final")
    )

    cfg = project.cfg({"TRAIN.RESUME_MODEL_DIR": cut / "2", "DATALOADER.NUM_WORKERS": 2}, cut)
    resumed = train(cfg, quantize=quantize, do_eval=True, log_steps=4, use_mpio=True)

    assert_identical(resumed.final, straight.final)
    assert resumed.best_score == straight.best_score
    for phase in ("train", "eval"):
        ours, theirs = (
            [(r["step"], r["loss"]) for r in records(run.final.parent, phase)] for run in (resumed, straight)
        )
        assert ours == theirs


def test_a_resume_never_replaces_a_better_model(project, quant_run, tmp_path):
    folder = shutil.copytree(quant_run.final.parent, tmp_path / "run")
    ruinous = {"TRAIN.RESUME_MODEL_DIR": "auto", "SOLVER.NUM_EPOCHS": 5, "SOLVER.LR": 5}
    result = train(project.cfg(ruinous, folder), quantize=True, do_eval=True)
    assert records(folder, "eval")[-1]["mIoU"] < result.best_score == quant_run.best_score
    assert_identical(result.best_model, quant_run.best_model)


def test_auto_starts_afresh_then_passes_over_a_damaged_checkpoint(project, tmp_path, caplog):
    cfg = project.cfg({"TRAIN.RESUME_MODEL_DIR": "auto"}, tmp_path / "run")
    whole = shutil.copytree(train(cfg).final, tmp_path / "whole")
    (tmp_path / "run/final/model.safetensors").write_bytes(b"")
    (tmp_path / "run/4/manifest.json").write_bytes(b"{")
    shutil.rmtree(tmp_path / "run/latest")
    assert_identical(train(cfg).final, whole)
    assert caplog.text.count("Passing over a checkpoint") == 2 and "after step 6" in caplog.text


def test_the_log_lines_are_the_legacy_ones(project, tmp_path, caplog):
    train(project.cfg(ONE_EPOCH, tmp_path), do_eval=True, debug=True, log_steps=3)
    f4, f5, clock, folder = r"\d+\.\d{4}", r"\d+\.\d{5}", r"\| ETA \d\d:\d\d:\d\d", re.escape(str(tmp_path))
    for pattern in (
        rf"epoch=1 step=3 lr={f5} loss={f4} acc={f5} mIoU={f5} step/sec=\d+\.\d{{3}} {clock}",
        rf"Save model checkpoint to {folder}/1",
        rf"\[EVAL\]step=5 loss={f5} acc={f4} IoU={f4} step/sec=\d+\.\d\d {clock}",
        rf"\[EVAL\]#image=5 acc={f4} IoU={f4}",
        rf"\[EVAL\]Category IoU: \[({f4} ?){{4}}\]",
        rf"\[EVAL\]Category Acc: \[({f4} ?){{4}}\]",
        rf"\[EVAL\]Kappa:-?{f4}",
        rf"Save best model {folder}/1 to {folder}/best_model, mIoU = {f4}",
    ):
        assert any(re.fullmatch(pattern, message) for message in caplog.messages), pattern


def test_visualdl_and_the_profiler_get_their_files(project, tmp_path):
    from visualdl import LogReader

    options = {"vdl_log_dir": str(tmp_path / "vdl"), "profiler_path": str(tmp_path / "trace")}
    train(project.cfg(ONE_EPOCH, tmp_path / "run"), log_steps=1, **options)
    logged = LogReader(file_path=str(next((tmp_path / "vdl").iterdir()))).get_data("scalar", "Train/loss")
    assert [point.value for point in logged] == pytest.approx(
        [r["loss"] for r in records(tmp_path / "run", "train")]
    )
    assert re.search("Conv_Weight_Gradient|conv2d_grad", (tmp_path / "trace").read_text())


def test_accumulation_gives_the_large_batchs_update(project, tmp_path):
    from pdseg_quant import register_model
    from pdseg_quant.paddle_api import paddle

    register_model("no_norm", lambda num_classes: paddle.nn.Conv2D(3, num_classes, 3, padding=1))
    # Nothing is padded, so that every part of a batch counts the same number of pixels.
    settings = {
        **ONE_EPOCH,
        "MODEL.MODEL_NAME": "no_norm",
        "SOLVER.OPTIMIZER": "sgd",
        "AUG.MIN_SCALE_FACTOR": 1,
    }
    whole, halves = (
        tensors(
            train(project.cfg({**settings, "SOLVER.ACCUMULATION_STEPS": parts}, tmp_path / str(parts))).final
        )
        for parts in (1, 2)
    )
    np.testing.assert_allclose(halves["weight"], whole["weight"], atol=1e-6)


def test_snapshots_can_be_taken_by_time_and_capped(project, tmp_path):
    train(project.cfg({"TRAIN.SNAPSHOT_MINUTES": 1e-9, "TRAIN.KEEP_SNAPSHOTS": 3}, tmp_path))
    assert names_in(tmp_path) == ["4", "final", "latest", "metrics.jsonl", "step_10", "step_11"]


def test_evaluation_has_its_own_interval_and_metric(project, tmp_path):
    settings = {"TRAIN.EVAL_EPOCH": 1, "TRAIN.SNAPSHOT_EPOCH": 3, "TRAIN.BEST_METRIC": "Loss"}
    result = train(project.cfg(settings, tmp_path), do_eval=True)
    losses = {line["epoch"]: line["loss"] for line in records(tmp_path, "eval")}
    assert list(losses) == [1, 2, 3, 4] and result.best_score == min(losses.values())
    assert names_in(tmp_path) == ["3", "4", "best_model", "final", "latest", "metrics.jsonl"]
    assert_identical(tmp_path / "latest", result.final)


def test_a_time_limit_saves_and_stops(project, tmp_path):
    with pytest.raises(RunError, match="saved at step 1"):
        train(project.cfg(out=tmp_path), time_limit=0)
    assert load_checkpoint(tmp_path / "latest").step == 1


def test_a_slow_reader_is_named_once(project, tmp_path, caplog, monkeypatch):
    from pdseg_quant.engine.trainer import Trainer

    take_step = Trainer._take_step

    def starved(trainer, *arguments):
        result = take_step(trainer, *arguments)
        trainer.reader_cost, trainer.batch_cost = 0.3, 0.5
        return result

    monkeypatch.setattr(Trainer, "_take_step", starved)
    train(project.cfg({"SOLVER.NUM_EPOCHS": 10, "TRAIN.SNAPSHOT_EPOCH": 10}, tmp_path), log_steps=2)
    assert caplog.text.count("The reader is the bottleneck: 60%") == 1
    assert records(tmp_path, "train")[-1]["ips"] == pytest.approx(4 / 0.5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"MODEL.FP16": True}, "needs an accelerator"),
        ({"DEVICE": "xpu"}, "needs the paddlepaddle-xpu package"),
        ({"TRAIN.BEST_METRIC": "top1"}, "must be one of loss, acc, mIoU"),
        ({"SOLVER.NUM_EPOCHS": 0}, "nothing to do"),
        ({"DISTILL.WEIGHT": 0.5}, "needs a trained teacher"),
    ],
)
def test_what_cannot_work_is_refused_before_step_1(project, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        train(project.cfg(overrides, tmp_path))


def test_patterns_are_saved_and_need_no_repeating(project, tmp_path):
    first = train(project.cfg(ONE_EPOCH, tmp_path), quantize=True, not_quant_pattern=["last_conv"])
    more = train(
        project.cfg({"TRAIN.RESUME_MODEL_DIR": first.final, "SOLVER.NUM_EPOCHS": 2}, tmp_path), quantize=True
    )
    assert "last_conv" in load_checkpoint(more.final).graph.by_name()["last_conv"].attrs["float_reason"]
    with pytest.raises(UserError, match="the checkpoint knows its own"):
        evaluate(project.cfg({"TEST.TEST_MODEL": more.final}), not_quant_pattern=["stem"])


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoints(project, float_run, tmp_path):
    good = train(project.cfg({**ONE_EPOCH, "SOLVER.OPTIMIZER": "sgd"}, tmp_path / "run"))
    kept = shutil.copytree(good.final, tmp_path / "kept")
    settings = {"TRAIN.RESUME_MODEL_DIR": "auto", "SOLVER.OPTIMIZER": "sgd", "SOLVER.LR": 1e38}
    with pytest.raises(
        RunError, match=r"The (loss is (nan|inf)|gradients are not finite) at step \d.*Lower SOLVER.LR"
    ):
        train(project.cfg(settings, tmp_path / "run"))
    assert names_in(tmp_path / "run") == ["1", "final", "latest", "metrics.jsonl"]
    assert_identical(good.final, kept)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({}, "holds another run's checkpoints"),
        ({"TRAIN.RESUME_MODEL_DIR": "auto", "BATCH_SIZE": 2}, "BATCH_SIZE was 4 and is now 2"),
        ({"TRAIN.RESUME_MODEL_DIR": "auto", "QUANT.WEIGHT_BITS": 4}, "WEIGHT_BITS was 8 and is now 4"),
        ({"TRAIN.RESUME_MODEL_DIR": "auto", "SOLVER.NUM_EPOCHS": 1}, "past SOLVER.NUM_EPOCHS"),
        ({"TRAIN.RESUME_MODEL_DIR": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_an_earlier_run_is_never_harmed(project, quant_run, overrides, message):
    folder = quant_run.final.parent
    before = {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}
    with pytest.raises(UserError, match=message):
        train(project.cfg(overrides, folder), quantize=True)
    assert before == {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_qat_does_not_resume_a_float_run(project, float_run, tmp_path):
    with pytest.raises(UserError, match=r"made by train\b.*PRETRAINED_MODEL_DIR"):
        train(project.cfg({"TRAIN.RESUME_MODEL_DIR": float_run.final}, tmp_path), quantize=True)


def test_two_runs_cannot_share_a_folder(project, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="Another run is training"):
        train(project.cfg(out=tmp_path))


def test_pretrained_weights_must_exist_and_fit(project, float_run, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        train(project.cfg({"TRAIN.PRETRAINED_MODEL_DIR": tmp_path / "absent"}, tmp_path))
    unet = {"MODEL.MODEL_NAME": "unet", "MODEL.UNET.BASE_CHANNELS": 4}
    with pytest.raises(UserError, match=r"None of the \d+ tensors"):
        train(project.cfg({"TRAIN.PRETRAINED_MODEL_DIR": float_run.final, **unet}, tmp_path))


def test_fine_tuning_to_other_classes_says_what_was_left(project, float_run, tmp_path, caplog):
    settings = {
        **ONE_EPOCH,
        "TRAIN.PRETRAINED_MODEL_DIR": float_run.final,
        "DATASET.NUM_CLASSES": 5,
        "SOLVER.LR": 0,
    }
    tuned = train(project.cfg(settings, tmp_path))
    assert (
        "Took 15 of the model's 17 tensors" in caplog.text and "Another shape (2): last_conv" in caplog.text
    )
    np.testing.assert_array_equal(
        tensors(tuned.final)["stem.0.weight"], tensors(float_run.final)["stem.0.weight"]
    )


def test_a_run_says_what_it_will_do_and_parses_its_list_once(
    project, float_run, tmp_path, caplog, monkeypatch
):
    opened, read_lines = [], lists.read_lines
    monkeypatch.setattr(lists, "read_lines", lambda path: opened.append(path.name) or read_lines(path))
    caplog.clear()
    train(project.cfg({"TRAIN.PRETRAINED_MODEL_DIR": float_run.final}, tmp_path), quantize=True)
    assert caplog.messages[0].startswith("Kernels: ")
    assert caplog.messages[1] == (
        f"Quantizing tiny from {float_run.final} on 12 images: 12 steps in 4 epochs, with batches of 4. "
        f"Saving to {tmp_path}"
    )
    assert "Calibrating: 0/1 batches" in caplog.messages
    assert opened == ["train.txt"]
