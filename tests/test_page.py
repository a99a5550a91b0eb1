"""The web page in a real Chromium. `npm install axe-core` here adds the accessibility check."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import COLOURS, picture_of

import parascribe

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
AXE = Path(os.environ.get("AXE_CORE", "node_modules/axe-core/axe.min.js"))
TOKEN = "a-long-enough-secret"


@pytest.fixture(scope="module")
def served(tmp_path_factory, trained):
    (folder := tmp_path_factory.mktemp("page") / "photos").mkdir()
    for colour in COLOURS:
        picture_of(colour).save(folder / f"{colour}.png")
    parascribe.index(folder, folder.parent / "index", trained)
    flags = [
        "--model",
        trained,
        "--index",
        folder.parent / "index",
        "--folder",
        folder,
        "--port",
        "0",
        "--token",
        TOKEN,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "parascribe", "serve", *flags], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://\S+", server.stderr.readline())[0], folder
        finally:
            server.terminate()


@pytest.fixture
def page(served):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 360, "height": 700},
            permissions=["clipboard-read", "clipboard-write"],
        )
        faults = []
        page.on("pageerror", faults.append)
        page.on("request", lambda r: served[0][:-1] in r.url or faults.append(r.url))
        page.goto(f"{served[0]}#token={TOKEN}")
        yield page
        assert not faults and page.evaluate("document.documentElement.scrollWidth") <= 360


def describe_red(page, folder):
    file = {"name": "<b>.png", "mimeType": "image/png", "buffer": (folder / "red.png").read_bytes()}
    page.set_input_files("#files", file)
    expect(page.locator(".paragraph")).to_contain_text("The picture is red.")


def search_by_keyboard(page):
    page.locator("[data-view=search]").press("Enter")
    page.get_by_label("Describe the picture").fill("a red barn")
    page.keyboard.press("Enter")
    expect(page.locator("#hits img[src^=blob]")).to_have_count(4)


def test_describe_lengthen_copy_and_search(page, served):
    describe_red(page, served[1])
    expect(page.locator("#cards h3")).to_have_text("<b>.png")
    page.get_by_label("Length").select_option("60")
    expect(page.locator(".paragraph")).to_have_text(re.compile(r"(\S+\s+){59}"))
    page.get_by_text("Copy paragraph").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()").startswith("The picture is red.")
    search_by_keyboard(page)


@pytest.mark.parametrize(
    ("event", "field"),
    [("ClipboardEvent('paste'", "clipboardData"), ("DragEvent('drop'", "dataTransfer")],
)
def test_paste_and_drop(page, served, event, field):
    page.evaluate(
        f"""bytes => {{
            const {field} = new DataTransfer();
            {field}.items.add(new File([new Uint8Array(bytes)], "a.png"));
            document.dispatchEvent(new {event}, {{{field}}}));
        }}""",
        list((served[1] / "green.png").read_bytes()),
    )
    expect(page.locator(".paragraph")).to_contain_text("The picture is green.")


def test_correcting_shows_a_conflict_before_replacing(page, served):
    page.locator("[data-view=correct]").click()
    expect(page.locator("#text")).to_have_value(re.compile("The picture is blue"))
    page.fill("#text", "Mine.")
    (file := served[1] / "blue.txt").write_text("Theirs.")
    page.get_by_text("Save and next").click()
    expect(page.locator("#theirs")).to_have_text("Theirs.")
    assert file.read_text() == "Theirs."
    page.get_by_text("Save and next").click()
    expect(page.locator("#name")).to_have_text("green.png (2 of 4)")
    assert file.read_text() == "Mine.\n"


@pytest.mark.skipif(not AXE.exists(), reason="needs axe-core; set AXE_CORE to its axe.min.js")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_fault(page, served, scheme):
    page.emulate_media(color_scheme=scheme)
    page.evaluate(AXE.read_text("utf-8"))
    describe_red(page, served[1])
    search_by_keyboard(page)
    for view in ("describe", "search", "correct"):
        page.locator(f"[data-view={view}]").click()
        assert page.evaluate("axe.run().then(r => r.violations.map(v => v.help))") == []
