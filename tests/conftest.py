import functools
import logging
import os
from pathlib import Path
from unittest import mock

import pytest

# As in the processes that tests start, so that results can be compared bit for bit.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data sets in ../shared/data, which are not part of the project")
    return folder


def pytest_addoption(parser):
    parser.addoption("--update-references", action="store_true", help="rewrite tests/quant/reference/*.txt")


@pytest.fixture(autouse=True)
def _package_log():
    """A command run in this process sends the package's log to the console. Undo that after each test."""
    logger = logging.getLogger("pdseg_quant")
    logger.setLevel(logging.INFO)
    yield
    logger.handlers, logger.propagate = [], True


@pytest.fixture(autouse=True)
def _environment():
    """A command run in this process sets variables, as --enable_ce does. Later tests must not see them."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    from support.projects import Project

    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def trained_task(tmp_path_factory):
    """For a task's name: its tiny project, and a float run on it."""
    from support.projects import Project

    import pdseg_quant

    @functools.cache
    def trained(task):
        project = Project(tmp_path_factory.mktemp(task), task)
        cfg = project.cfg({"SOLVER.NUM_EPOCHS": 20, "TRAIN.SNAPSHOT_EPOCH": 20}, project.folder / "float")
        return project, pdseg_quant.train(cfg, do_eval=True)

    return trained


@pytest.fixture(scope="session")
def float_run(project):
    import pdseg_quant

    return pdseg_quant.train(
        project.cfg({"SOLVER.NUM_EPOCHS": 30, "TRAIN.SNAPSHOT_EPOCH": 15}, project.folder / "float"),
        do_eval=True,
    )


@pytest.fixture(scope="session")
def quant_run(project, float_run):
    import pdseg_quant

    cfg = project.cfg(
        {"TRAIN.PRETRAINED_MODEL_DIR": float_run.best_model, "SOLVER.LR": 1e-3}, project.folder / "quant"
    )
    return pdseg_quant.train(cfg, quantize=True, do_eval=True, log_steps=2)
