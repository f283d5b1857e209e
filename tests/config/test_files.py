import pytest
import yaml

from pdseg_quant.config import load_config
from pdseg_quant.errors import UserError

CLEAN = """\
TRAIN_CROP_SIZE: (64, 48)
EVAL_CROP_SIZE: (64, 48)
DATASET:
    DATA_DIR: "数据/my set"
    NUM_CLASSES: 2
SOLVER:
    LR: 0.0001
    LOSS: ["dice_loss", "bce_loss"]
"""
MULTIPLYING = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


def load(folder, content):
    (folder / "a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(folder / "a.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  # 训练配置\n\n"),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN + "TEST:\n",
        CLEAN.lower(),
        CLEAN.replace("0.0001", "1e-4").replace("(64, 48)", "[64, 48]"),
        CLEAN.replace("SOLVER:\n", "").replace("    L", "SOLVER.L"),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("gbk"), "not UTF-8"),
        (CLEAN.replace("    ", "\t"), "line 4.*indent with spaces"),
        (CLEAN.replace("数据/my set", "D:\\data"), "line 4.*backslash"),
        (CLEAN + "SOLVER:\n    POWER: 1\n", "sets SOLVER on lines 6 and 9"),
        (CLEAN + "SEED: !!python/object/apply:os.getpid []", "line 9.*constructor"),
        (CLEAN.replace("LR: ", "LR："), "line 8.*ASCII colon"),
        ("", "holds no settings"),
        ("_base_: a.yml\nbatch_size: 4\niters: 1000", "`_base_` a.yml, but .* does not exist"),
        ("Global:\n  epochs: 1\nArch:\n  name: ResNet18", "PaddleClas config.*migration"),
        pytest.param(CLEAN + "#" * 300_000, "over 256 KB", id="large"),
        pytest.param(MULTIPLYING, "expands to over", id="aliases"),
        pytest.param("SEED: " + "[" * 1000 + "]" * 1000, "not a usable YAML file", id="deep"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, saved, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.yaml"):
        load_config(tmp_path / "gone.yaml")


def test_legacy_configs_load_unchanged(shared_data):
    paths = list((shared_data / "legacy-configs").glob("*.yaml"))
    assert paths
    for path in paths:
        cfg, written = load_config(path), yaml.safe_load(path.read_bytes())
        assert written["MODEL"]["MODEL_NAME"] == cfg.MODEL.MODEL_NAME
        assert written["DATASET"]["NUM_CLASSES"] == cfg.DATASET.NUM_CLASSES
        assert written["EVAL_CROP_SIZE"].replace(" ", "") == "({},{})".format(*cfg.EVAL_CROP_SIZE)
