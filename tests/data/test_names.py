import pytest

from pdseg_quant.config import load_config

SIZES = "TRAIN_CROP_SIZE: [8, 8]\nEVAL_CROP_SIZE: [8, 8]\n"


@pytest.mark.parametrize("names", [["007", "1.10", "010"], ["no", "null", "1e3"], ["1.10", "1_0", "2.0"]])
def test_class_names_stay_as_typed(tmp_path, names):
    typed, path = f"[{', '.join(names)}]", tmp_path / "a.yaml"
    path.write_text(f"{SIZES}DATASET: {{NUM_CLASSES: 3, CLASS_NAMES: {typed}}}")
    for overrides in ([], ["DATASET.CLASS_NAMES", typed], ["DATASET.CLASS_NAMES", repr(names)]):
        assert names == load_config(path, overrides).DATASET.CLASS_NAMES
