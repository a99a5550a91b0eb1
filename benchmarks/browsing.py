"""The page's requests on a large drafted folder, in CPU time. With Chromium, also its scrolling.

Usage: browsing.py [PICTURES]

The files are tiny and their catalog is written directly, so this leaves out the first scan, the
decoding of real photos, and search.
"""

import io
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from common import name_the_machine, report
from PIL import Image

from parascribe import Description, Sentence
from parascribe.collection.catalog import Facts
from parascribe.collection.collection import Collection
from parascribe.collection.gathering import store
from parascribe.collection.identity import stamp_of
from parascribe.collection.sidecars import inode_of
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.shelves import Filter, Revision

PER_FOLDER = 500


def make(folder: Path, count: int) -> None:
    Image.new("RGB", (4, 3), "teal").save(content := io.BytesIO(), "PNG")
    with Collection(folder) as photos, photos.together():
        for number in range(count):
            file = folder / f"{number // PER_FOLDER:03}/IMG_{number}.png"
            if number % PER_FOLDER == 0:
                file.parent.mkdir()
            file.write_bytes(content.getvalue())
            status, path = file.stat(), f"{file.parent.name}/{file.name}"
            record = photos.catalog.add(
                path, stamp_of(file.name, status), inode_of(status), str(number), Facts()
            )
            sure = number * 37 % 100 / 100
            said = (Sentence(f"This is sentence {n} about it.", sure, sure < 0.2) for n in range(5))
            draft = Description("", tuple(said), author="stand-in")
            record.draft, record.around = photos.catalog.add_text(record.picture, draft), "0"
            store(photos.catalog, record, Facts())


def timed(name: str, action, at_most: float | None = None):
    started = time.process_time()
    result = action()
    report(name, 1000 * (time.process_time() - started), "ms", at_most=at_most)
    return result


def scroll(folder: Path) -> None:
    from playwright.sync_api import sync_playwright
    from servers import Served

    from parascribe.server.background import Background

    Background._watch = lambda work: work.folder._relist(work.folder._photos)
    Background._warm_up = lambda work: None
    served, steps = Served(folder), 60
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(served.url)
        page.locator(".tile img").first.wait_for(timeout=120_000)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        before = busy()
        page.evaluate(
            f"async () => {{ for (let n = 0; n < {steps}; n++) "
            "{ scrollBy(0, 100); await new Promise(requestAnimationFrame); } }"
        )
        frame = 1000 * (busy() - before) / steps
        report("a frame of scrolling by 100 pixels, main thread", frame, "ms", at_most=16)
    served.stop()


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        make(folder := Path(name), count)
        shelf = FolderShelf(folder)
        timed("until the grid has its pictures", lambda: shelf._relist(shelf._photos), 3000)
        timed("a scan that finds nothing new, in the background", shelf.scan)
        ids = timed(
            "the list, most doubtful first", lambda: shelf.listing(Filter(order="doubt")), 150
        ).ids
        timed("60 tiles", lambda: [shelf.glance(id) for id in ids[:60]], 100)
        item = timed("opening a picture", lambda: shelf.read(ids[0]), 100)
        edit = Revision(paragraph="Mine.", version=item.version)
        timed("a save, without the index", lambda: shelf.save(item.id, edit), 150)
        if shutil.which("chromium"):
            scroll(folder)


if __name__ == "__main__":
    name_the_machine()
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
