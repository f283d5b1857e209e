"""Reading a 2.x config: its files, its options, its data sets, and what is refused."""

import sys

import cv2
import numpy as np
import pytest
import yaml
from support.paddleseg2 import Config, manager, oracle

from pdseg_quant import UserError, load_config
from pdseg_quant.cli import main
from pdseg_quant.config.loading import flatten
from pdseg_quant.config.named_sets import NAMED_SETS
from pdseg_quant.config.paddleseg.files import read_config
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.models.paddleseg import build_network


def test_bases_and_options_merge_as_in_paddleseg(seg, tmp_path):
    (tmp_path / "基础 f").mkdir()
    (tmp_path / "基础 f/first.yml").write_text("_base_: ../second.yml\niters: 7\noptimizer: {momentum: 0.5}")
    (tmp_path / "second.yml").write_text(yaml.safe_dump(seg.settings()))
    (tmp_path / "third.yml").write_text("iters: 9\ntest_config: {crop_size: [8, 8], auc_roc: True}")
    (path := tmp_path / "mine.yml").write_bytes(
        "\ufeff_base_: [基础 f/first.yml, third.yml]\r\nbatch_size: 1\r\nbatch_size: 3\r\n"
        "lr_scheduler: {_inherited_: False, type: StepDecay, learning_rate: 0.01, step_size: 2}".encode()
    )
    opts = ["optimizer.weight_decay=1e-3", "test_config.stride=4,4", "model.backbone.pretrained=a/b.pdparams"]
    expected = Config(str(path), opts=opts).dic
    del expected["model"]["num_classes"], expected["loss"]["types"][1]  # it has filled these in
    assert read_config(path, opts) == expected
    cfg = load_config(path)
    assert (cfg.SOLVER.NUM_STEPS, cfg.BATCH_SIZE, cfg.SOLVER.MOMENTUM, cfg.SOLVER.LR) == (7, 3, 0.5, 0.01)
    assert flatten(load_config(None, flatten(cfg))) == flatten(cfg)  # as a checkpoint keeps it


def test_the_batch_size_is_each_devices(seg, monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    assert load_config(seg.config()).BATCH_SIZE == 6


def test_all_that_cannot_be_honoured_is_named_at_once_before_any_work(seg, tmp_path, capsys):
    config = seg.config(
        train=[{"type": "GenerateInstanceTargets"}, {"type": "Resize", "size": [8, 8]}],
        val=[{"type": "RandomHorizontalFlip"}],
        loss={"types": [{"type": "RMILoss"}, {"type": "BCELoss", "edge_label": True}], "coef": [1, 1]},
        optimizer={"type": "AdamWDL"},
        lr_scheduler={"type": "ReduceOnPlateau", "learning_rate": 0.1},
        test_config={"use_multilabel": True},
        model={"type": "PIDNet", "num_classes": 9, "backbone": {"type": "STDC1", "relative_lr": "a b"}},
        batch_size="many",
    )
    assert main(["train_quant", "--config", str(config), "--save_dir", str(tmp_path / "out")]) == 2
    message = "".join(capsys.readouterr())
    for name in (
        *(
            "GenerateInstanceTargets",
            "[1] (Resize).size",
            "val_dataset.transforms[0]",
            "RMILoss",
            "edge_label",
        ),
        *("AdamWDL", "ReduceOnPlateau", "use_multilabel", "PIDNet, which paddleseg 2.8.0 lacks"),
        *("num_classes is 9", "batch_size", "model.backbone.relative_lr"),
    ):
        assert name in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "line",
    [
        "model: !!python/object/apply:os.mkdir [{ran}]",
        "model: {{_inherited_: False, type: LinearSegmenter, backbone: {{type: VisionTransformer, "
        "norm_layer: \"__import__('os').mkdir('{ran}')\"}}}}",  # which that class hands to eval()
    ],
)
def test_loading_runs_no_code_from_the_file(seg, tmp_path, line):
    (config := tmp_path / "bad.yml").write_text(
        f"_base_: {seg.config()}\n" + line.format(ran=tmp_path / "ran")
    )
    assert main(["train", "--config", str(config), "--save_dir", str(tmp_path / "out")]) == 2
    assert not (tmp_path / "ran").exists()


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "a.yml").write_text("_base_: a.yml")
    with pytest.raises(UserError, match="include itself"):
        load_config(tmp_path / "a.yml")


def test_the_flags_are_refused_with_a_config_of_ours(project, capsys):
    assert main(["train", "--config", str(project.config), "--save_dir", "x"]) == 2
    assert "TRAIN.MODEL_SAVE_DIR" in "".join(capsys.readouterr())


def write_named_set(root, name):
    rng = np.random.default_rng(0)

    def write(image, mask):
        for path, shape in ((root / image, (8, 8, 3)), (root / mask, (8, 8))):
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), rng.integers(NAMED_SETS[name].classes, size=shape, dtype=np.uint8))

    for mode, samples in NAMED_SETS[name].modes.items():
        if isinstance(samples, str):
            write(f"{mode}.png", f"{mode}_mask.png")
            (root / samples).write_text(f"{mode}.png{'|' if 'DeepGlobe' in name else ' '}{mode}_mask.png\n")
            continue
        for image, mask, listed in samples:
            names = [f"{'ulm/' * (name == 'Cityscapes')}{len(listed)}_{index}" for index in range(2)]
            for each in names:
                write(image.format(each), mask.format(each))
            if listed:
                (root / listed).parent.mkdir(parents=True, exist_ok=True)
                (root / listed).write_text("\n".join(names))


@pytest.mark.parametrize("name", NAMED_SETS)
def test_a_named_data_set_gives_paddlesegs_samples(seg, tmp_path, name):
    write_named_set(tmp_path, name)
    transforms = [{"type": "Resize", "target_size": [8, 8]}, {"type": "Normalize", "mean": [0.1, 0.5, 0.9]}]
    data = {"type": name, "dataset_root": str(tmp_path), "transforms": transforms}
    for mode in NAMED_SETS[name].modes.keys() - {"val", "test"}:
        config = seg.config(train_dataset=data | {"mode": mode}, val_dataset=data | {"mode": "val"})
        cfg, builder = load_config(config), oracle(config)
        assert builder.train_dataset.num_classes == cfg.DATASET.NUM_CLASSES
        for ours, theirs in (
            (eval_samples(cfg), builder.val_dataset),
            (train_samples(cfg), builder.train_dataset),
        ):
            pairs = [[str(row.image), str(row.label)] for row in ours.rows]
            assert sorted(pairs) == sorted(theirs.file_list)
        found, expected = ours.load(1, 0), theirs[theirs.file_list.index(pairs[0])]
        np.testing.assert_allclose(found["image"], expected["img"], atol=1e-5)
        np.testing.assert_array_equal(found["label"], expected["label"])


@manager.TRANSFORMS.add_component
class RandomRed:
    def __init__(self, most):
        self.most = most

    def __call__(self, data):
        data["img"][..., 0] = np.random.randint(self.most)
        return data


def test_a_users_own_transform_sees_rgb_and_repeats(seg, monkeypatch):
    config = seg.config(train=[{"type": "RandomRed", "most": 200}])
    samples = train_samples(load_config(config))
    first, again, later = (samples.load(epoch, 0)["image"] for epoch in (1, 1, 2))
    assert np.ptp(first[0]) == 0 < np.ptp(first[2]) and (first == again).all() and (first != later).any()
    monkeypatch.delitem(sys.modules, "paddleseg.cvlibs.manager")
    with pytest.raises(UserError, match="RandomRed, which is not supported"):
        load_config(config)


def test_the_shared_configs_translate(shared_data):
    configs = [
        path for path in (shared_data / "paddleseg2-configs").rglob("*.yml") if path.parent.name != "_base_"
    ]
    assert len(configs) == 11
    for path in configs:
        ours, theirs = load_config(path), Config(str(path))
        assert (theirs.iters, theirs.loss_cfg["coef"]) == (
            ours.SOLVER.NUM_STEPS,
            ours.MODEL.MULTI_LOSS_WEIGHT,
        )


@pytest.mark.parametrize("kind", ["VisionTransformer", "CAE"])
def test_a_backbone_that_insists_on_pretrained_weights_is_built_without(kind):
    sizes = {"img_size": 32, "embed_dim": 8, "depth": 1, "num_heads": 1, "init_values": 0.1}
    assert build_network({"type": kind, **sizes}).state_dict()["pos_embed"].shape == [1, 5, 8]
