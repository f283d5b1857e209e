"""The README and the docs: their commands and examples run, and their references hold."""

import re
import shlex
import shutil
import sys

import pytest
import yaml
from support.model_files import File, write_pictures
from support.projects import ROOT, run

import pdseg_quant
from pdseg_quant.cli import main
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.reference import reference_page
from pdseg_quant.data.synthetic import write_shapes

README = ROOT / "README.md"
FOLDER_GUIDE = ROOT / "docs" / "folder.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_manual_stays_short():
    """Counted as `wc -w` does. Cut what repeats, and move what only a maintainer needs into the code."""
    assert sum(len(page.read_text().split()) for page in PAGES) < 20_000


def test_the_readme_links_to_every_page():
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in README.read_text()]


def test_the_readmes_first_command_quantizes_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = File()
    net.save(tmp_path / "model.onnx", {net.scores(3): None})
    write_pictures(tmp_path / "photos", 8)
    (line,) = re.findall(r"^pdseg-quant (.*)", blocks(README, "sh")[0], re.MULTILINE)
    assert main(shlex.split(line)) == 0 and (tmp_path / "int8/model.onnx").is_file()


def test_the_readmes_demo_ends_with_a_verified_file_and_its_report(tmp_path):
    (words,) = re.findall(r"uv run pdseg-quant (\w+)", blocks(README, "sh")[1])
    shorter = ["SOLVER.NUM_EPOCHS", "2", "MODEL.UNET.BASE_CHANNELS", "4", "FREEZE.VERIFY_IMAGES", "4"]
    status, output = run([sys.executable, "-m", "pdseg_quant", words, *shorter], tmp_path)
    assert status == 0 and "ONNX Runtime" in output and "Paddle Inference" in output, output
    assert (tmp_path / "output/demo/export/report.html").is_file() and "Warning" not in output


def test_the_guides_commands_go_from_a_folder_to_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "my-data", train=12, val=4, size=32)
    shutil.copytree(tmp_path / "my-data/images", tmp_path / "photos")
    script = blocks(FOLDER_GUIDE, "sh")[0]
    script = script.replace("$CFG", re.search(r'CFG="(.*)"', script)[1])
    for line in re.findall(r"^pdseg-quant (.*)", script, re.MULTILINE):
        assert main(shlex.split(line, comments=True)) == 0, line
        if line.startswith("init"):
            shorten(tmp_path / "my-project/config.yaml")
    assert len(list((tmp_path / "masks").iterdir())) == 16


def shorten(config):
    """A small network and a few steps, with nothing to download."""
    settings = yaml.safe_load(config.read_text())
    settings["MODEL"] = {"MODEL_NAME": "unet", "BN_MOMENTUM": 0.9, "UNET": {"BASE_CHANNELS": 4}}
    settings["SOLVER"] = {"OPTIMIZER": "adam", "LR": 0.01, "NUM_EPOCHS": 10}
    settings["QUANT"] = {"LR": 0.0001, "NUM_EPOCHS": 1}
    config.write_text(yaml.safe_dump(settings))


def test_every_python_example_runs(project, tmp_path):
    settings = yaml.safe_load(project.config.read_text()) | {"FREEZE.FORMATS": ["onnx", "openvino"]}
    (tmp_path / "my.yaml").write_text(yaml.safe_dump(settings))
    shutil.copytree(project.data / "images", tmp_path / "photos")
    for name in ("photo.png", "street.jpg"):
        shutil.copy(project.data / "images" / "val_0000.png", tmp_path / name)
    # In the pages' order, so that api.md exports what deploy.md opens.
    examples = [block for page in PAGES for block in blocks(page, "python")]
    setup = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import support.tiny_model\n"
    ending = (
        "print(mask.shape, {array.dtype.name for array in graph.weights.values()} == {'int8', 'float32'})"
    )
    status, output = run([sys.executable, "-c", "".join([setup, *examples, ending])], tmp_path)
    assert status == 0 and output.endswith("(32, 32) True\n"), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_key_that_a_page_names_exists(page):
    groups = "|".join({name.partition(".")[0] for name in KEYS if "." in name})
    for named in re.findall(rf"\b(?:{groups})\.[A-Z][A-Z0-9_.]*[A-Z0-9_]", page.read_text()):
        assert any(name.startswith(named) for name in KEYS), named


@pytest.mark.parametrize("recipe", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda recipe: recipe.stem)
def test_every_recipe_loads_and_is_listed(recipe):
    assert pdseg_quant.load_config(recipe).RECIPE in (ROOT / "docs" / "training.md").read_text()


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
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if section:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                section
            )


def test_the_pages_that_errors_point_to_exist():
    source = "".join(path.read_text() for path in (ROOT / "pdseg_quant").rglob("*.py"))
    assert not [page for page in set(re.findall(r"docs/\w+\.md", source)) if not (ROOT / page).exists()]
