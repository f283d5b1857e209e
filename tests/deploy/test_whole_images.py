"""Classification, retrieval and video: export, Predictor and `infer`, against the NumPy interpreter."""

import csv
import functools
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.exports import save_whole_image_models, whole_image_settings
from support.graphs import predict

from pdseg_quant.cli import main
from pdseg_quant.config.keys import FORMATS
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.samples import eval_samples
from pdseg_quant.data.video import read_clip
from pdseg_quant.deploy.folder_scores import write_and_score
from pdseg_quant.deploy.predictor import Predictor
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.report.table import format_report
from pdseg_quant.workflows.export import export

NAMES = ["=1+1", 'a, "b"', "007", "猫"]


class Exported:
    def __init__(self, root, task):
        self.root = save_whole_image_models(root, task, softmax=task == "video")
        self.task, self.folder = task, root / "export"
        names = {"DATASET__CLASS_NAMES": NAMES} if task == "classification" else {}
        self.cfg = self.settings(self.folder, FREEZE__FORMATS=list(FORMATS), **names)
        self.report, self.graph = export(self.cfg), load_checkpoint(root / "quant").graph
        samples = eval_samples(self.cfg)
        self.paths, self.labels = [record.path for record in samples.records], samples.labels
        normalize, frozen = Preprocessing.from_config(self.cfg).normalize_batch, freeze(self.graph)
        clips = (samples.load(0, index)["image"].reshape(-1, 24, 32, 3) for index in range(len(samples)))
        self.scores = np.array([predict(without_final_softmax(frozen), normalize(c)).mean(0) for c in clips])

    def settings(self, folder, **overrides):
        return whole_image_settings(self.root, self.task, folder, **overrides)

    def infer(self, output, *arguments):
        return main(
            ["infer", "--model_dir", str(self.folder), "--output_dir", str(output), *map(str, arguments)]
        )


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pdseg_quant.deploy.summary._TIMING_ROUNDS", 1)
        yield functools.cache(lambda task: Exported(tmp_path_factory.mktemp(task), task))


@pytest.mark.parametrize(("task", "unit"), [("classification", "images"), ("video", "clips")])
def test_a_classifiers_files_are_scored_and_counted(exported, task, unit):
    run = exported(task)
    report, count = run.report, len(run.labels)
    top1 = np.mean(run.scores.argmax(1) == run.labels)
    assert top1 > 0.5 and (report["metric"], report["unit"]) == ("top1", unit)
    assert report["trained_model"]["score"] == pytest.approx(top1, abs=0.02)
    for entry in report["files"]:
        assert entry["compared"] == count and entry["agreeing"] >= count - 1
        assert entry["score"] == pytest.approx(top1, abs=0.03)
    assert f"{report['files'][0]['agreeing']} of {count}" in format_report(report)


def test_embeddings_are_verified_by_their_cosine(exported):
    report = exported("retrieval").report
    assert report["metric"] == "recall@1" and report["trained_model"]["score"] > 0.5
    assert all(entry["agreement"] == 1 and "mAP" in entry["figures"] for entry in report["files"])
    assert "cosine of 0.99" in format_report(report)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("task", ["classification", "video"])
def test_top_classes_are_the_models(exported, task, name):
    run = exported(task)
    found = dict(Predictor(run.folder, name, top_k=2).predict_all(run.paths))
    expected = np.exp(run.scores) / np.exp(run.scores).sum(1, keepdims=True)
    for path, shares in zip(run.paths, expected, strict=True):
        assert [each.probability for each in found[path]] == pytest.approx(np.sort(shares)[:-3:-1], abs=0.03)
        assert shares[found[path][0].label] > shares.max() - 0.03
    assert task == "video" or all(each.name == NAMES[each.label] for top in found.values() for each in top)


@pytest.mark.parametrize("name", FORMATS)
def test_an_embedding_is_the_models_at_unit_length(exported, name):
    run = exported("retrieval")
    expected = run.scores[0] / np.linalg.norm(run.scores[0])
    embedding = Predictor(run.folder, name).predict(cv2.imread(str(run.paths[0])))
    assert embedding.dtype == np.float32
    np.testing.assert_allclose(embedding, expected, atol=0.03)


def test_a_clip_may_be_a_file_an_array_or_a_folder_of_frames(exported, tmp_path):
    run = exported("video")
    predictor, frames = Predictor(run.folder), read_clip(run.paths[0], 8)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"{number}.png"), frame)
    expected = predictor.predict(run.paths[0])
    assert predictor.predict(frames) == expected
    assert list(predictor.predict_all(tmp_path)) == [(tmp_path, expected)]
    with pytest.raises(UserError, match="A clip must have the shape"):
        predictor.predict(frames[0])
    with pytest.raises(UserError, match="takes clips"):
        list(predictor.predict_all(tmp_path / "0.png"))


@pytest.mark.parametrize(
    ("task", "name"), [("classification", "mnn"), ("retrieval", "paddle"), ("video", "onnx")]
)
def test_another_model_fails_and_names_the_layer(exported, tmp_path, monkeypatch, task, name):
    run = exported(task)
    runtime = type(runtimes_for(name, tmp_path, Predictor(run.folder)._manifest)[-1])
    write = runtime.write

    def write_another(self, graph):
        write(self, replace(graph, weights=graph.weights | {"fc.weight": -graph.weights["fc.weight"]}))

    monkeypatch.setattr(runtime, "write", write_another)
    with pytest.raises(RunError, match="first layer that diverges is 'fc'"):
        export(run.settings(tmp_path, FREEZE__FORMATS=[name]))


def test_without_data_there_is_no_score(exported, tmp_path):
    run = exported("classification")
    report = export(run.settings(tmp_path / "a", DATASET__DATA_DIR=str(tmp_path)))
    assert report["generated"] and report["files"][0]["score"] is None


def test_a_quick_export_scores_the_chosen_samples(exported, tmp_path):
    run = exported("classification")
    classes = run.scores.argmax(1)
    labels = [*classes[:4], 3 - classes[4], 3 - classes[5]]
    listed, folder = tmp_path / "val.txt", tmp_path / "out"
    listed.write_text("".join(f"{path} {label}\n" for path, label in zip(run.paths, labels, strict=False)))
    cfg = run.settings(folder, DATASET__VAL_FILE_LIST=str(listed))
    assert write_and_score(run.graph, cfg, folder, [0, 1, 2, 5]) == {"onnx": 0.75}
    assert Predictor(folder).predict(run.paths[0])[0].label == classes[0]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_infer_writes_every_image_with_names_as_text(exported, tmp_path):
    run = exported("classification")
    assert run.infer(tmp_path, "--input", run.root / "data/val.txt") == 0
    rows = rows_of(tmp_path / "classes.csv")
    assert [row["path"] for row in rows[::4]] == list(map(str, run.paths))  # a batch of 64, and one of 6
    assert {row["label"]: row["name"] for row in rows} == {"0": "'=1+1", "1": 'a, "b"', "2": "007", "3": "猫"}


def test_ranks_write_their_own_share(exported, tmp_path, monkeypatch):
    run = exported("retrieval")
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    found = {}
    for rank in range(3):
        monkeypatch.setenv("PADDLE_TRAINER_ID", str(rank))
        assert run.infer(tmp_path, "DATASET.DATA_DIR", run.root / "data") == 0
        with np.load(tmp_path / f"embeddings-{rank + 1}-of-3.npz") as saved:
            found |= dict(zip(saved["paths"], saved["embeddings"], strict=True))
    assert set(found) == set(map(str, run.paths))
    np.testing.assert_allclose(
        found[str(run.paths[-1])], Predictor(run.folder).predict(run.paths[-1]), atol=1e-6
    )


def test_a_bad_image_leaves_earlier_results_whole(exported, tmp_path):
    run, images, output = exported("classification"), tmp_path / "in", tmp_path / "out"
    images.mkdir()
    shutil.copy(run.paths[0], images)
    assert run.infer(output, "--input", images, "--top_k", 1) == 0
    (images / "z.png").write_text("not a picture")
    assert run.infer(output, "--input", images) == 2
    assert [path.name for path in output.iterdir()] == ["classes.csv"]
    assert len(rows_of(output / "classes.csv")) == 1


def test_settings_of_another_task_are_refused(exported):
    with pytest.raises(UserError, match="Tiles are for segmentation"):
        Predictor(exported("classification").folder, tile_size=(8, 8))
    with pytest.raises(UserError, match="top_k is for classifiers"):
        Predictor(exported("retrieval").folder, top_k=2)
