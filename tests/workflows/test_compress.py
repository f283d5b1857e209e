"""The search, through real training, export and ONNX Runtime."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support.projects import records

from pdseg_quant import UserError, export, load_config, train
from pdseg_quant.cli import main
from pdseg_quant.data.samples import eval_samples
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.outputs import LEDGER
from pdseg_quant.workflows.compression import search as workflow
from pdseg_quant.workflows.compression.search import compress
from pdseg_quant.workflows.compression.setup import validation_halves


def settings_for(source, folder, more=None):
    places = {"TRAIN.MODEL_SAVE_DIR": folder / "search", "FREEZE.SAVE_DIR": folder / "export"}
    return {"TRAIN.PRETRAINED_MODEL_DIR": source, "FREEZE.REPORT_IMAGES": 0, **places, **(more or {})}


def test_it_stops_at_the_budget_goes_on_and_writes_a_config_that_repeats_the_file(
    project, float_run, tmp_path, monkeypatch
):
    narrow = {"QUANT.LAYER_BITS": "=W2A3", "QUANT.LR": 0.01, "QUANT.NUM_EPOCHS": 8, "TRAIN.SNAPSHOT_EPOCH": 8}
    narrow |= {"QUANT.POST_TRAINING": []}  # the fit would leave QAT nothing to gain
    cfg, search = project.cfg(settings_for(float_run.final, tmp_path, narrow)), tmp_path / "search"
    # By this clock the time is nearly up, until the second try has begun.
    clock = SimpleNamespace(monotonic=lambda: float((search / "try_2").exists()))
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "time", clock)
        stopped = compress(cfg, max_drop=0, budget_minutes=1e-9)
    assert stopped.out_of_time and not stopped.met and len(stopped.tries) == 1
    assert load_checkpoint(search / "try_2" / "latest").step == 1
    written = (search / "try_1" / "final").stat().st_mtime_ns

    result = compress(cfg, max_drop=stopped.tries[stopped.recipe] - 1)

    assert list(result.tries) == [stopped.recipe, result.recipe] and "QAT" in result.recipe
    assert (search / "try_1" / "final").stat().st_mtime_ns == written
    assert len(records(search / "try_2", "train")[-1].keys() & {"softmax_loss", "distill_loss"}) == 2
    assert (result.folder / "report.html").exists()
    again = load_config(result.config)
    train(again, quantize=True)
    export(again)
    files = [folder / "model.onnx" for folder in (result.folder, search / "again" / "export")]
    assert files[0].read_bytes() == files[1].read_bytes()
    with pytest.raises(UserError, match=r"holds another search: QUANT.LR was 0.01 and is now 0.1"):
        compress(project.cfg(settings_for(float_run.final, tmp_path, narrow | {"QUANT.LR": 0.1})), max_drop=1)


def test_a_miss_tries_more_bits_for_the_worst_layers_and_keeps_the_best(project, float_run, tmp_path, capsys):
    settings = settings_for(float_run.final, tmp_path, {"QUANT.WEIGHT_BITS": 2, "QUANT.NUM_EPOCHS": 0})
    command = ["compress", "--cfg", str(project.config), *(str(w) for pair in settings.items() for w in pair)]

    assert main([*command, "--max_drop", "-50"]) == 1

    assert "The target of -50 points was missed. No recipe fits" in capsys.readouterr().err
    journal = json.loads((tmp_path / "search" / "compress.json").read_text())
    tries, kept = journal["result"]["tries"], journal["result"]["recipe"]
    assert [title.removesuffix(", post-training") for title in tries] == [
        "W2A8",
        "W2A8 with the worst 1 in W8A8",
        "W8A8",
        "W8A8 by min-max",
        "W8A8 with the worst 1 in float",
        "W8A8 with the worst 2 in float",
    ]
    assert tries[kept] == min(tries.values()) and set(journal["held_out"]) == {"float", kept}
    worst = next(iter(journal["sensitivity"]["W2A8, post-training"]))
    widened = load_checkpoint(tmp_path / "search" / "try_2" / "final").graph.by_name()
    assert widened[worst].attrs["weight_bits"] >= 7
    report = json.loads((tmp_path / "export" / "report.json").read_text())
    assert f"try_{list(tries).index(kept) + 1}" in report["checkpoint"]

    assert main([*command, "--max_drop", "100"]) == 0
    printed = capsys.readouterr().out
    assert "W2A8, post-training  (kept)" in printed and "on the half that chooses" in printed
    *_, size, latency, _, saved, _ = printed.splitlines()
    assert (size.split()[0], latency.split()[0]) == ("Size", "Latency") and saved.endswith("report.html")


@pytest.mark.parametrize("task", ["retrieval", "video"])
def test_other_tasks_choose_on_one_half_and_report_on_the_other(trained_task, task, tmp_path):
    project, in_float = trained_task(task)
    cfg = project.cfg(settings_for(in_float.final, tmp_path))

    result = compress(cfg, max_drop=20)

    assert result.met and result.recipe == "W8A8, post-training" and result.float_score > 0.5
    samples, (choosing, held_out) = eval_samples(cfg), validation_halves(cfg)
    gallery = {index for index in range(len(samples)) if not samples.load(0, index).get("is_query", True)}
    assert set(choosing) & set(held_out) == gallery and {*choosing, *held_out} == set(range(len(samples)))


def test_a_model_file_is_compressed_without_training_labels(trained_task, tmp_path):
    project, in_float = trained_task("classification")
    export(project.cfg({"TEST.TEST_MODEL": in_float.final, "FREEZE.SAVE_DIR": tmp_path / "float"}))
    unlabelled = tmp_path / "unlabelled.txt"
    lines = (project.data / "train.txt").read_text().splitlines()
    unlabelled.write_text("".join(f"{line.split()[0]}\n" for line in lines))
    more = {"DATASET.TRAIN_FILE_LIST": unlabelled, "MODEL.MODEL_NAME": ""}

    result = compress(
        project.cfg(settings_for(tmp_path / "float" / "model.onnx", tmp_path, more)), max_drop=20
    )

    assert result.met and result.score > 0.5 and load_config(result.config).DISTILL.WEIGHT == 1


def test_what_cannot_work_is_refused_before_any_try(project, float_run, quant_run, tmp_path):
    unlabelled = tmp_path / "unlabelled.txt"
    unlabelled.write_text("images/val_0000.png\nimages/val_0001.png\n")
    for source, more, options, message in [
        ("", {}, {}, "needs it to be a float checkpoint"),
        (quant_run.final, {}, {}, "is quantized already"),
        (float_run.final, {"DATASET.VAL_FILE_LIST": unlabelled}, {}, "labelled val data"),
        (float_run.final, {}, {"runtime": "tensorrt"}, "--runtime must be one of"),
        (float_run.final, {}, {"max_drop": float("nan")}, "--max_drop is in points"),
    ]:
        with pytest.raises(UserError, match=message):
            compress(project.cfg(settings_for(source, tmp_path, more)), **{"max_drop": 1, **options})
    assert not (tmp_path / "search" / "try_1").exists()


def test_it_does_again_what_depends_on_changed_data(project, float_run, tmp_path, caplog):
    data, search = shutil.copytree(project.data, tmp_path / "data"), tmp_path / "search"
    settings = settings_for(float_run.final, tmp_path, {"DATASET.DATA_DIR": data})
    first = compress(project.cfg(settings), max_drop=100)
    assert f"Compressing {float_run.final} for onnx on 12 training samples" in caplog.messages[1]
    assert "Scoring the float model on onnx" in caplog.text and "Ranking the layers: 0/2" in caplog.text
    written = (search / "try_1" / "final").stat().st_mtime_ns
    training = (data / "train.txt").read_text().splitlines(keepends=True)

    (data / "val.txt").write_text("".join(training[:5]))
    second = compress(project.cfg(settings), max_drop=100)

    assert "The validation list has other images or labels than before" in caplog.text
    assert (search / "try_1" / "final").stat().st_mtime_ns == written
    fresh = compress(project.cfg(settings | settings_for(float_run.final, tmp_path / "fresh")), max_drop=100)
    assert (second.float_score, second.score, second.tries) == (fresh.float_score, fresh.score, fresh.tries)
    assert second.float_score != first.float_score

    (data / "train.txt").write_text("".join(training[::-1]))
    compress(project.cfg(settings), max_drop=100)

    assert "The search starts again: the training list is in another order" in caplog.text
    assert (search / "earlier_1" / "try_1" / "final").stat().st_mtime_ns == written
    assert (search / "try_1" / "final").stat().st_mtime_ns > written


def test_a_search_of_an_earlier_release_goes_on(project, float_run, tmp_path, caplog):
    cfg, search = project.cfg(settings_for(float_run.final, tmp_path)), tmp_path / "search"
    first = compress(cfg, max_drop=100)
    journal = json.loads((search / "compress.json").read_text())
    del journal["inputs"]
    journal["held_out"]["float"] = 0.0  # of data that it cannot vouch for
    (search / "compress.json").write_text(json.dumps(journal))
    (search / LEDGER).unlink()

    assert compress(cfg, max_drop=100) == first

    assert "The validation list was not recorded" in caplog.text and caplog.text.count("Trying") == 1
    first.config.write_text(first.config.read_text() + "SEED: 3\n")
    with pytest.raises(UserError, match=r"config.yaml is in the way"):
        compress(cfg, max_drop=100)
