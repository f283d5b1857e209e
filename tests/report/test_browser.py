"""report.html in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.exports import save_whole_image_models, whole_image_settings

from pdseg_quant.workflows.export import export

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE, DESKTOP = 360, 1280

# In pixels on the screen, which for a chart's text depends on how far the chart is scaled.
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("main *")]
    .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()) && e.checkVisibility())
    .filter(e => e.tagName != "style")
    .map(e => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM ? e.getScreenCTM().a : 1)))"""
DRAWN_IN_COLOUR = """chart => [...chart.querySelectorAll("path")].filter(path =>
    /--(float|quant)/.test(path.getAttribute("style")) && getComputedStyle(path).stroke.startsWith("rgb")
    && Math.max(path.getBoundingClientRect().width, path.getBoundingClientRect().height) > 5).length"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *QUIET], timeout=120_000
        )


def opened(browser, path, width):
    """The page, once it has loaded with no message, no request, and nothing too wide or too small."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.set_default_timeout(120_000)
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SMALLEST_TEXT) >= 10
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.width > 60)")
    return page


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_every_section_is_there_and_its_charts_are_drawn(browser, run, width):
    page = opened(browser, run / "export/report.html", width)
    sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert sections == ["verdict", "training", "classes", "layers", "float-layers", "examples"]
    charts = page.locator("svg.chart").all()
    assert len(charts) == 3
    for chart in charts:
        assert chart.bounding_box()["width"] > 280 and chart.evaluate(DRAWN_IN_COLOUR)
    captions = page.locator("article").first.locator("figcaption").all_inner_texts()
    assert captions == ["Image", "Truth", "Float", "Quantized", "Difference"]
    assert "matches not_quant_pattern 'kept'" in page.inner_text("#float-layers")


def test_names_are_shown_as_text(browser, run):
    page = opened(browser, run / "export/report.html", DESKTOP)
    shown = page.locator("#classes .name").all_inner_texts()
    assert {"<script>", "</div><img src=x onerror=alert(1)>", "{{ 6 * 7 }}"} <= set(shown)
    assert page.inner_text("h1") == "<b>my_run</b>"
    assert page.locator("script, img[onerror], h1 b").count() == 0


@pytest.mark.parametrize(
    ("task", "heading", "caption"),
    [("classification", "Top-1 by class", "Truth: "), ("retrieval", "Search quality", "Quantized finds")],
)
def test_other_tasks_fit_a_phone(browser, tmp_path, task, heading, caption):
    export(whole_image_settings(save_whole_image_models(tmp_path, task), task, tmp_path / "export"))
    page = opened(browser, tmp_path / "export/report.html", PHONE)
    assert heading in page.inner_text("#classes") and caption in page.inner_text("article")
