import shutil

import pytest
from support.exports import save_models, settings

from pdseg_quant.workflows.export import export

CLASS_NAMES = ["<script>", "</div><img src=x onerror=alert(1)>", "{{ 6 * 7 }}", "a" * 90, "猫"]
RECORDS = """\
{"phase": "train", "epoch": 1, "step": 10, "loss": 1.5}
{"phase": "train", "epoch": 1, "step": 20, "loss": 0.7}
{"phase": "train", "epoch": 2, "step": 30, "loss": NaN}
{"phase": "eval", "epoch": 1, "step": 20, "mIoU": 0.3}
{"phase": "eval", "epoch": 2, "step": 30, "mIoU": 0.4}
{"phase": "train", "epo"""


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A quantized segmentation checkpoint with awkward class names, a killed run's records, and an export."""
    root = save_models(tmp_path_factory.mktemp("run"))
    (root / "metrics.jsonl").write_text(RECORDS)
    export(settings(root, root / "export", DATASET__CLASS_NAMES=CLASS_NAMES, RECIPE="<b>my_run</b>"))
    return root


@pytest.fixture
def copied_export(run, tmp_path):
    return shutil.copytree(run / "export", tmp_path / "export")
