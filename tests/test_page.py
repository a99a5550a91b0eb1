"""The page in a real Chromium. `npm install axe-core` here adds the accessibility check."""

import io
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from servers import DOUBTED, TOKEN, Served, eventually, proxy_for, stand_in_for_search
from stand_ins import numbered, save

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
expect.set_options(timeout=20_000)
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
AXE = Path(os.environ.get("AXE_CORE", "node_modules/axe-core/axe.min.js"))
SAVES = re.compile(r"/item\?")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate(["a.png", "b.png", "c.png", "trip/<b>.png"], 1):
        save(tmp_path / "photos" / name, number)
    return tmp_path / "photos"


@pytest.fixture
def served(folder, monkeypatch):
    stand_in_for_search(monkeypatch)
    yield (served := Served(folder))
    served.stop()


@pytest.fixture
def page(browser, served):
    context, faults = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    context.on("weberror", lambda error: faults.append(error.error))
    ours = re.compile(r"(blob:)?http://(127\.0\.0\.1|localhost):|file:")
    context.on("request", lambda request: ours.match(request.url) or faults.append(request.url))
    page = context.new_page()
    page.goto(served.url)
    expect(page.locator(".tile .badge:is(.draft, .doubtful)")).to_have_count(4)
    yield page
    context.close()
    assert faults == []


def look_at(page, name):
    """A picture cannot be accepted in the moment that it appears."""
    expect(page.locator(".panel h1")).to_have_text(name)
    expect(page.locator(".stage img")).to_be_visible()
    page.wait_for_timeout(400)


def open_picture(page, name):
    page.get_by_role("link", name=name).click()
    look_at(page, name)
    return page.get_by_label("Paragraph", exact=True)


def says(page, words):
    expect(page.locator(".standing")).to_contain_text(words)


def hold_saves(page):
    held = []
    page.route(SAVES, lambda r: held.append(r) if r.request.method == "PUT" else r.continue_())
    return held


def pumped(page, condition):
    return eventually(lambda: page.wait_for_timeout(20) or condition())


def test_reviewing_by_keyboard_alone(page, folder):
    page.keyboard.press("/")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    look_at(page, "b.png")
    page.keyboard.press("Enter")
    look_at(page, "c.png")
    assert (folder / "b.txt").read_text() == "Picture 2. It is plain.\n"
    expect(page.locator("mark")).to_have_text(DOUBTED)
    expect(page.locator(".doubt")).to_contain_text("only 37% sure")
    for key, marks in (("d", 0), ("u", 1), ("d", 0)):
        page.keyboard.press(key)
        expect(page.locator("mark")).to_have_count(marks)
    page.keyboard.press("e")
    page.keyboard.press("Control+Home")
    page.keyboard.type("Dr. Dud. ")
    expect(page.get_by_label("Alt text", exact=True)).to_have_value("Dr. Dud.")
    page.keyboard.press("Control+Enter")
    look_at(page, "<b>.png")
    assert (folder / "c.txt").read_text() == "Dr. Dud. Picture 3. It is plain.\n"
    assert not list(folder.glob("*.xmp"))
    page.keyboard.press("u")
    expect(page.locator("mark")).to_have_text(DOUBTED)
    assert not (folder / "c.txt").exists()
    page.get_by_text("Bring that text back").press("Enter")
    says(page, "Not saved.")
    page.keyboard.press("+")
    expect(page.locator(".stage.zoomed")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="c.png Doubtful Unsaved Dr. Dud.")).to_be_focused()


def test_every_view_has_an_address_and_a_filtered_list_keeps_still(page):
    page.get_by_role("link", name="Draft 3").click()
    expect(page.locator(".tile")).to_have_count(3)
    open_picture(page, "a.png")
    page.keyboard.press("Enter")
    expect(page.locator(".steps")).to_contain_text("3 left to review2 of 3")
    page.reload()
    expect(page.locator(".panel h1")).to_have_text("b.png")
    page.go_back()
    says(page, "Saved.")
    page.go_back()
    expect(page.locator(".tile")).to_have_count(2)
    page.get_by_label("Folder").select_option("trip")
    expect(page.locator(".tile b")).to_have_text(["<b>.png"])


def test_search_finds_a_correction_and_drops_a_late_answer(page):
    open_picture(page, "b.png").fill("Aunt Ida.")
    page.keyboard.press("Control+s")
    says(page, "Saved.")
    held, box = [], page.get_by_role("searchbox")
    page.route(
        "**/list?", lambda r: held.append(r) if "Picture" in r.request.post_data else r.continue_()
    )
    for query in ("Picture", "Ida"):
        box.fill(query)
        box.press("Enter")
        pumped(page, lambda: held)
    expect(page.locator(".bar p")).to_have_text("1 match, then 3 that are only near")
    held[0].continue_()
    page.wait_for_timeout(200)
    expect(page.locator(".tile a:not(.weak) b")).to_have_text(["b.png"])
    with page.expect_download() as download:
        page.get_by_label("Download 1 match as JSON Lines").click()
    assert json.loads(download.value.path().read_text())["paragraph"] == "Aunt Ida."
    box.fill("zebra")
    box.press("Enter")
    expect(page.locator(".bar p")).to_contain_text("Nothing fits")


def test_typing_outlasts_a_reload_and_a_slow_save(page, folder):
    box = open_picture(page, "a.png")
    box.fill("One.")
    page.get_by_label("Keywords").fill("half a wo")
    page.reload()
    expect(page.get_by_label("Keywords")).to_have_value("half a wo")
    says(page, "Not saved.")
    look_at(page, "a.png")
    held = hold_saves(page)
    box.press("Control+Enter")
    says(page, "Saving")
    box.fill("One. Two.")
    pumped(page, lambda: held).pop().continue_()
    says(page, "Not saved.")
    assert (folder / "a.txt").read_text() == "One.\n" and box.input_value() == "One. Two."
    page.unroute(SAVES)
    box.press("Control+Enter")
    look_at(page, "b.png")
    assert (folder / "a.txt").read_text() == "One. Two.\n"
    assert "half a wo" in (folder / "a.png.xmp").read_text()


def test_a_save_whose_answer_was_lost_is_no_conflict(page, folder):
    box, held = open_picture(page, "a.png"), hold_saves(page)
    box.fill("One.")
    box.press("Control+s")
    pumped(page, lambda: held)[0].fetch()
    box.fill("One. Two.")
    box.press("Control+s")
    held[0].fulfill(status=500, body="")
    says(page, "Not saved yet")
    page.unroute(SAVES)
    for route in held[1:]:
        route.continue_()
    says(page, "Saved.")
    assert (folder / "a.txt").read_text() == "One. Two.\n"


def test_a_double_click_or_an_empty_box_saves_nothing_more(page, folder):
    open_picture(page, "a.png")
    page.get_by_role("button", name="Accept and next").dblclick(delay=120)
    look_at(page, "b.png")
    page.get_by_label("Paragraph", exact=True).fill(" ")
    page.keyboard.press("Control+Enter")
    says(page, "Not saved: the paragraph is empty")
    assert [file.name for file in folder.glob("*.txt")] == ["a.txt"]


def test_only_a_choice_gets_past_a_conflict(page, folder):
    box = open_picture(page, "a.png")
    box.fill("Mine.")
    (file := folder / "a.txt").write_text("Theirs.")
    box.press("Control+Enter")
    expect(page.locator(".conflict")).to_contain_text("Theirs.")
    box.press("Control+Enter")
    page.get_by_label("Next picture").click()
    page.get_by_label("Previous picture").click()
    look_at(page, "a.png")
    page.keyboard.press("Enter")
    says(page, "choose which text to keep")
    assert file.read_text() == "Theirs."
    page.get_by_text("Replace it with mine").click()
    says(page, "Saved.")
    assert file.read_text() == "Mine.\n"


def test_two_tabs_show_the_same_typing(page, folder):
    open_picture(page, "a.png").fill("One.")
    other = page.context.new_page()
    other.goto(page.url)
    expect(box := other.get_by_label("Paragraph", exact=True)).to_have_value("One.")
    box.fill("One. Two.")
    expect(mine := page.get_by_label("Paragraph", exact=True)).to_have_value("One. Two.")
    box.press("Control+s")
    says(page, "Saved.")
    assert mine.input_value() == "One. Two." == (folder / "a.txt").read_text().strip()


def test_behind_a_proxy_with_a_token_and_through_a_restart(page, served, folder):
    served.stop()
    served.token = TOKEN
    served.start()
    with proxy_for(served, "/photos") as url:
        page.goto(f"{url}#token=another")
        expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
        page.goto(f"{url}#token={TOKEN}")
        box = open_picture(page, "a.png")
        assert "token" not in page.url
        served.stop()
        box.fill("Mine.")
        box.press("Control+Enter")
        says(page, "Not saved yet: the server cannot be reached")
        expect(page.get_by_role("alert")).to_contain_text("kept in this browser")
        served.start()
        says(page, "Saved.")
        expect(page.get_by_role("alert")).to_be_empty()
    assert (folder / "a.txt").read_text() == "Mine.\n"


def tiff(number):
    numbered(number).save(file := io.BytesIO(), "TIFF")
    return file.getvalue()


def hand_over(target, event, field):
    target.evaluate(
        f"""(target, bytes) => {{
            const {field} = new DataTransfer();
            {field}.items.add(new File([new Uint8Array(bytes)], "new.tif"));
            target.dispatchEvent(new {event}, {{{field}, bubbles: true}}));
        }}""",
        list(tiff(7)),
    )


def test_dropped_pictures_are_edited_kept_downloaded_and_removed(page):
    box = open_picture(page, "a.png")
    hand_over(box, "ClipboardEvent('paste'", "clipboardData")  # as from Word, while typing
    hand_over(page.locator("main"), "DragEvent('drop'", "dataTransfer")
    look_at(page, "new.tif")
    expect(box).to_have_value("Picture 7. It is plain.")
    page.get_by_text("Ask for another draft").click()
    page.get_by_label("Length").select_option("40")
    page.route("**/describe?*", lambda route: route.abort(), times=1)
    for words, text in (("The text stays.", "plain.$"), ("Rewritten.", "40 words.$")):
        page.get_by_role("button", name="Rewrite").click()
        expect(page.locator(".rewrite")).to_contain_text(words)
        expect(box).to_have_value(re.compile(text))
    page.get_by_label("Copy the alt text").click()
    expect(page.get_by_text("Copied")).to_be_in_viewport()
    assert page.evaluate("navigator.clipboard.readText()") == "Picture 7."
    box.fill("Mine.")
    box.press("Control+Enter")
    expect(page.locator(".tile")).to_have_count(1)
    hand_over(page.locator("main"), "ClipboardEvent('paste'", "clipboardData")
    expect(page.locator(".panel")).to_be_visible()
    page.keyboard.press("Escape")
    page.set_input_files("[type=file]", {"name": "x.png", "mimeType": "image/png", "buffer": b"x"})
    expect(page.locator(".advice")).to_contain_text("not a picture")
    page.keyboard.press("Escape")
    page.reload()
    page.locator(".tile a").first.press("Space")
    with page.expect_download() as download:
        page.get_by_label("Download 1 selected as JSON Lines").click()
    line = json.loads(download.value.path().read_text())
    assert (line["image"], line["paragraph"], line["author"]) == ("new.tif", "Mine.", "person")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_text("Remove 1").click()
    expect(page.locator(".tile b")).to_have_text(["new.tif", "x.png"])


def test_a_grid_of_100_000_holds_only_what_is_near_the_window(page):
    listing = {"ids": [str(-n) for n in range(1, 100_000)] + ["1"], "counts": {"draft": 100_000}}
    page.route("**/list?", lambda route: route.fulfill(json=listing))
    page.reload()
    page.locator(".tile a").first.press("End")
    expect(last := page.get_by_role("link", name="a.png")).to_be_in_viewport()
    assert page.locator(".tile").count() < 100
    last.press("Enter")
    expect(page.locator(".place")).to_have_text("100,000 of 100,000")
    page.go_back()
    expect(last).to_be_in_viewport()


def violations(page):
    page.evaluate(AXE.read_text("utf-8"))
    found = page.evaluate("axe.run().then(r => r.violations.map(v => v.id + v.nodes[0].html))")
    too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return found + ["too wide"] * too_wide


@pytest.mark.skipif(not AXE.exists(), reason="needs axe-core; set AXE_CORE to its axe.min.js")
@pytest.mark.parametrize(("scheme", "width"), [("light", 340), ("dark", 1200)])
def test_axe_finds_no_fault(page, folder, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    assert violations(page) == []
    open_picture(page, "c.png").fill(f"Mine. {DOUBTED}")
    (folder / "c.txt").write_text("Theirs.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".conflict")).to_be_visible()
    assert violations(page) == []
    page.get_by_role("link", name="Dropped").click()
    expect(page.get_by_text("Choose pictures")).to_be_visible()
    assert violations(page) == []


def test_the_score_report_sorts_finds_and_fits_a_phone(page, folder, run, tmp_path):
    texts = {"a.png": "A red barn stands here.", "b.png": "A lake.", "absent.png": "A blue bus."}
    for name, said in (("references", texts), ("results", dict.fromkeys(texts, "A lake."))):
        rows = (json.dumps({"image": image, "paragraph": text}) for image, text in said.items())
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    files = [tmp_path / "results.jsonl", tmp_path / "references.jsonl"]
    outcome = run("evaluate", *files, "--images", folder, "--html", tmp_path / "report.html")
    assert "1 of 3 items have no picture" in outcome.err
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_label("Order").select_option(label="BLEU-1, highest first")
    expect(page.locator("h2").first).to_have_text("b.png")
    page.get_by_label("Find").fill("barn")
    expect(page.locator("h2:visible")).to_have_text(["a.png"])
    assert not AXE.exists() or violations(page) == []
