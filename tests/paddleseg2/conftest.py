import pytest


@pytest.fixture(scope="session")
def seg(tmp_path_factory):
    from support.paddleseg2 import Project

    return Project(tmp_path_factory.mktemp("paddleseg"))
