"""report.html in a real browser."""

from contextlib import chdir
from pathlib import Path

import pytest

import datacheck
from datacheck.cli.demo import write_demo
from tests.report.runs import enlarged, odd_run
from tests.support import need_module, need_program

need_module("playwright")

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The least contrast of any text, by WCAG's formula. A canvas blends the layers beneath it.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = colours => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const layers = node => node ? [...layers(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return Math.min(...[...document.querySelectorAll(".datacheck *")]
    .filter(node => [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim()))
    .map(node => {
      const ratio = luminance(layers(node)) / luminance([...layers(node), getComputedStyle(node).color]);
      return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("runs")):
        data, schema, _ = write_demo("demo")
        demo = datacheck.validate(data, schema, profile=True)
        huge = datacheck.Report(enlarged(demo.to_dict(), columns=2000, files=100_000, text="_long" * 30))
        return {"demo": demo, "odd": odd_run(profile=True), "huge": huge}


@pytest.fixture
def visit(browser, here):
    """Opens markup as a file. Any other request, and any complaint of the browser's, fails the test."""
    pages, trouble = [], []

    def visit(markup, width=1100, scheme="light"):
        file = Path("page.html").absolute()
        file.write_text(markup, "utf-8")
        page = browser.new_page(viewport={"width": width, "height": 700}, color_scheme=scheme, offline=True)
        pages.append(page)
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(file.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


def test_the_first_screen_of_a_phone_has_the_verdict_and_the_cause(visit, reports):
    page = visit(reports["demo"].to_html(), width=360)
    assert page.inner_text("h1") == "Tolerated 39 bad of 60,000 rows in 3 files, 8 columns checked"
    cause = page.get_by_text("A size of 50001 would fit").bounding_box()
    assert cause["y"] + cause["height"] < 700


def test_examples_and_charts_are_drawn(visit, reports):
    page = visit(reports["demo"].to_html())
    assert page.locator("details").first.locator("mark:visible").all_inner_texts() == ["50000"] * 5
    bars = page.locator("section", has_text="Bad rows by file").locator("rect").all()
    widths = [bar.bounding_box()["width"] for bar in bars]
    assert [round(15 * width / max(widths)) for width in widths] == [15, 15, 9]
    history = page.locator("article", has_text="history")
    assert [band.bounding_box()["width"] > 2 for band in history.locator("rect.error").all()] == [True, True]
    assert [path.bounding_box()["height"] for path in history.locator("path.plain").all()] == pytest.approx(
        [60, 60], abs=1
    )


@pytest.mark.parametrize("name", ["demo", "odd", "huge"])
def test_nothing_is_wider_than_a_phone(visit, reports, name):
    page = visit(reports[name].to_html(), width=320)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 23, 29)")]
)
@pytest.mark.parametrize("status", ["passed", "tolerated", "failed"])
def test_all_text_is_legible(visit, reports, scheme, background, status):
    document = reports["demo"].to_dict() | {"status": status}
    document["violations"][-1]["severity"] = "warning"
    page = visit(datacheck.Report(document).to_html(), scheme=scheme)
    assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == background
    assert page.evaluate(LEAST_CONTRAST) >= 4.5


@pytest.mark.parametrize("theme", ["color:#111;background:#fff", "color:#eee;background:#111"])
def test_in_a_notebook_it_takes_the_theme_and_styles_nothing_else(visit, reports, theme):
    notebook = f"<!doctype html><html style='{theme}'><meta charset=utf-8><h2 id=own>Own</h2>"
    style = "getComputedStyle(own).font + getComputedStyle(own).margin"
    page = visit(notebook + reports["demo"]._repr_html_())
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert page.evaluate(style) == visit(notebook).evaluate(style)


def test_users_text_is_shown_and_not_run(visit, reports):
    page = visit(reports["odd"].to_html())
    assert page.locator("script").count() == 0
    assert page.locator("mark").first.inner_text().startswith("<script>document.title=1")
