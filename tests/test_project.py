"""What holds the project together: the direction of imports, the public names, and the docs."""

import ast
import re
import shutil
import sys

import pytest
import yaml
from support.projects import ROOT, run

import pdseg_quant
from pdseg_quant.config.reference import reference_page

# A module may import only from its own package and from those before it.
ORDER = "errors folders launcher config data metrics graph paddle_api "
ORDER += "models tasks quant programs engine deploy report workflows cli"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "pdseg_quant")


def test_imports_point_one_way():
    rank = {name: index for index, name in enumerate(ORDER.split())}
    package = ROOT / "pdseg_quant"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        if not own.startswith("__"):
            assert not [name for name in imported_packages(path) if rank[name] > rank[own]], path


def test_every_public_name_imports_and_is_documented():
    page = (ROOT / "docs" / "api.md").read_text()
    for name in pdseg_quant.__all__:
        assert getattr(pdseg_quant, name).__name__ == name and f"`{name}" in page


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == reference_page(), (
        "Run: python -m pdseg_quant.config.reference > docs/config.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_pages_that_errors_point_to_exist():
    source = "".join(path.read_text() for path in (ROOT / "pdseg_quant").rglob("*.py"))
    assert not [page for page in set(re.findall(r"docs/\w+\.md", source)) if not (ROOT / page).exists()]


def test_the_api_pages_examples_run(project, tmp_path):
    settings = yaml.safe_load(project.config.read_text()) | {"SOLVER.NUM_EPOCHS": 1}
    (tmp_path / "my.yaml").write_text(yaml.safe_dump(settings))
    shutil.copy(project.data / "images" / "val_0000.png", tmp_path / "photo.png")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)
    setup = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import support.tiny_model\n"
    ending = (
        "print(mask.shape, {array.dtype.name for array in graph.weights.values()} == {'int8', 'float32'})"
    )
    status, output = run([sys.executable, "-c", "".join([setup, *examples, ending])], tmp_path)
    assert status == 0 and output.endswith("(32, 32) True\n"), output
