"""Browsing, saving and undoing, through the routes that the page uses."""

import csv
import io
import json
import os
import sys
import threading
from contextlib import ExitStack
from datetime import datetime

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from servers import Drafter, app_for, eventually, stand_in_for_search
from stand_ins import indexed, save

from parascribe import Description, ParascribeError, Sentence
from parascribe.collection.xmp import Packet, Property
from parascribe.server import background, gallery
from parascribe.server.app import create_app
from parascribe.server.batcher import Batcher
from parascribe.server.live_index import LiveIndex
from parascribe.server.server import Service


class Shelf:
    def __init__(self, client, name):
        self.client, self.url = client, f"/api/{name}"

    def status(self):
        return self.client.get("/api/status").json()

    def settle(self):
        busy = ("is_scanning", "to_index", "to_draft")
        eventually(lambda: not any(map(self.status().get, busy)))
        return self

    def listing(self, **wanted):
        return self.client.post(f"{self.url}/list", json=wanted).json()

    def items(self, **wanted):
        found = self.client.post(f"{self.url}/items", json=self.listing(**wanted)["ids"]).json()
        return {item["name"]: item for item in found}

    def read(self, name):
        return self.client.get(f"{self.url}/item?id={self.items()[name]['id']}").json()

    def save(self, item, **changes):
        if "paragraph" in changes:
            changes.setdefault("alt_text", "")  # so that it follows the first sentence
        return self.client.put(f"{self.url}/item?id={item['id']}", json=item | changes)

    def undo(self, item):
        return self.client.post(f"{self.url}/undo?id={item['id']}&version={item['version']}")


@pytest.fixture
def serve(tmp_path, monkeypatch):
    stand_in_for_search(monkeypatch)
    with ExitStack() as stack:

        def serve(name="collection", path=tmp_path, app=None):
            stack.close()
            client = TestClient(app or app_for(path, serve.model), "http://localhost")
            return Shelf(stack.enter_context(client), name)

        serve.model = Drafter()
        yield serve


def beside(folder):
    return {f.name: f.read_bytes() for f in folder.iterdir() if f.suffix in (".txt", ".xmp")}


def test_states_filters_and_orders(serve, tmp_path):
    (exif := Image.Exif())[0x8769] = {0x9003: "1987:05:31 10:00:00"}
    save(tmp_path / "10.jpg", 1, exif=exif)
    os.utime(save(tmp_path / "2.png", 3), (datetime(2001, 2, 3, 12).timestamp(),) * 2)
    for name, number in (("old/a.png", 6), ("old/b.png", 26), ("older/c.png", 2), ("gone.png", 4)):
        save(tmp_path / name, number)
    (tmp_path / "older/c.txt").write_text("Mine.")
    (tmp_path / "junk.png").write_text("junk")
    shelf = serve().settle()
    (tmp_path / "gone.png").unlink()
    assert shelf.read("gone.png")["state"] == "missing"
    eventually(lambda: shelf.status() and shelf.listing()["counts"].get("missing"))
    assert [(name, item["state"]) for name, item in shelf.items().items()] == [
        ("2.png", "doubtful"),
        ("10.jpg", "draft"),
        ("gone.png", "missing"),
        ("junk.png", "empty"),
        ("old/a.png", "doubtful"),
        ("old/b.png", "doubtful"),
        ("older/c.png", "reviewed"),
    ]
    assert "not a picture" in shelf.read("junk.png")["note"]
    assert list(shelf.items(order="doubt"))[:3] == ["old/b.png", "old/a.png", "2.png"]
    assert list(shelf.items(order="oldest"))[:2] == ["10.jpg", "2.png"]
    assert list(shelf.items(since="2001-02-03", until="2001-02-03")) == ["2.png"]
    assert shelf.listing(folder="old", state="draft") | {"mark": 0} == {
        "ids": [],
        "counts": {"doubtful": 2},
        "weak": [],
        "is_cut": False,
        "mark": 0,
    }
    assert shelf.listing(known=shelf.listing()["mark"])["ids"] is None
    assert sorted(serve.model.described) == [1, 3, 4, 6, 26] and not beside(tmp_path)
    serve().settle()
    assert len(serve.model.described) == 5


def test_a_year_in_a_sidecar_goes_before_the_scanners_date(serve, tmp_path):
    (exif := Image.Exif())[0x8769] = {0x9003: "2020:02:02 10:00:00"}
    save(tmp_path / "scan.jpg", 1, exif=exif)
    (packet := Packet()).set_value(Property.of("photoshop:DateCreated"), "1936")
    (tmp_path / "scan.xmp").write_bytes(packet.content())
    assert serve().settle().read("scan.jpg")["day"] == "1936-01-01"


def test_odd_names_are_listed_and_saved(serve, tmp_path):
    names = ["Shot 1\u202fPM.png", "a\u00a0b.png", "a\u3000c.png"]
    for number, name in enumerate(names + ["caf\udce9.png"] * (sys.platform == "linux")):
        save(tmp_path / name, number)
    shelf = serve().settle()
    assert set(shelf.client.get("/api/folder").json()) == {f.name for f in tmp_path.glob("*.png")}
    for item in shelf.items().values():
        assert shelf.save(item, paragraph="Mine.").status_code == 200
    assert len(beside(tmp_path)) == len(list(tmp_path.glob("*.png")))


def test_a_save_reaches_sidecars_and_search_and_is_undone_after_a_restart(serve, tmp_path):
    save(tmp_path / "a.png", 1)
    save(tmp_path / "b.png", 2)
    shelf = serve().settle()
    draft = shelf.read("b.png")
    accepted = shelf.save(draft).json()
    assert accepted["state"] == "reviewed" and list(first := beside(tmp_path)) == ["b.txt"]
    edit = {"paragraph": "Aunt Ida.", "alt_text": "Ida", "keywords": ["n2", "Ida, Aunt"]}
    edited = shelf.save(accepted, **edit).json()
    assert shelf.save(accepted, **edit).json() == edited  # its first answer might have got lost
    packet = Packet((tmp_path / "b.png.xmp").read_bytes())
    assert sorted(packet.items(Property.of("dc:subject"))) == ["Ida, Aunt", "n2"]
    assert packet.text(Property.of("Iptc4xmpCore:AltTextAccessibility")) == "Ida"
    found = shelf.listing(q="Ida")
    assert found["ids"] == [edited["id"], *found["weak"]]

    shelf = serve()
    assert shelf.save(accepted, **edit).json() == edited and edited["can_undo"]
    shelf.settle()
    assert shelf.undo(edited).json() == accepted and beside(tmp_path) == first
    assert shelf.undo(accepted).json() == draft and not beside(tmp_path)
    assert shelf.listing(q="Picture 2")["ids"][0] == draft["id"]
    assert indexed(tmp_path / ".parascribe/index")[str(tmp_path / "b.png")][1] == "stand-in 1"


def test_neither_saving_nor_undoing_replaces_what_others_wrote(serve, tmp_path):
    save(tmp_path / "a.png", 1)
    (text := tmp_path / "a.txt").write_bytes(original := "Café.\r\n".encode("utf-16"))
    shelf = serve().settle()
    item = shelf.read("a.png")
    assert shelf.save(item, paragraph=" \n").status_code == 422
    shelf.undo(shelf.save(item, paragraph="Mine.").json())
    assert text.read_bytes() == original and shelf.read("a.png") == item
    mine = shelf.save(item, paragraph="Mine.").json()
    text.write_text("Theirs.")
    for answer in (shelf.undo(mine), shelf.save(mine, paragraph="More.")):
        assert (answer.status_code, answer.json()["detail"]["paragraph"]) == (409, "Theirs.")
    assert not shelf.read("a.png")["can_undo"] and text.read_text() == "Theirs."


def test_it_answers_before_the_model_has_loaded_and_a_late_draft_is_no_conflict(serve, tmp_path):
    save(tmp_path / "a.png", 1)
    model = serve.model
    model.may_go_on.clear()
    work = Service(tmp_path).background(Batcher(lambda: model.may_go_on.wait(60) and model))
    shelf = serve(app=create_app(work))
    blank = eventually(shelf.items)["a.png"]
    assert shelf.status()["is_loading"] and blank["state"] == "empty"
    model.may_go_on.set()
    assert shelf.settle().read("a.png")["state"] == "draft"
    assert shelf.save(blank, paragraph="Mine.").json()["paragraph"] == "Mine."


def test_while_paused_only_the_open_picture_is_drafted(serve, tmp_path):
    for number in range(5):
        save(tmp_path / f"{number}.png", number)
    work = Service(tmp_path).background(Batcher(lambda: serve.model))
    work.is_paused = True
    shelf = serve(app=create_app(work))
    eventually(shelf.items)
    eventually(lambda: shelf.read("2.png")["state"] == "draft")
    assert serve.model.described == [2]
    shelf.client.put("/api/paused", json=False)
    assert shelf.settle().listing()["counts"] == {"draft": 3, "doubtful": 2}


def test_a_model_that_fails_is_reported_and_tried_again(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "RETRY_SECONDS", 0.1)
    save(tmp_path / "a.png", 1)
    models = []

    def load():
        if not models:
            raise ParascribeError("the network is down")
        return models[0]

    shelf = serve(app=create_app(Service(tmp_path).background(Batcher(load))))
    assert "the network is down" in eventually(lambda: shelf.status()["problems"])[0]
    models.append(serve.model)
    assert shelf.settle().read("a.png")["state"] == "draft"
    eventually(lambda: not shelf.status()["problems"])


def test_a_renamed_picture_keeps_its_id_and_a_new_one_appears(serve, tmp_path):
    save(tmp_path / "a.png", 1)
    shelf = serve().settle()
    before = shelf.read("a.png")
    (tmp_path / "a.png").rename(tmp_path / "b.png")
    save(tmp_path / "a.png", 2)
    eventually(lambda: shelf.status()["pictures"] == 2)
    assert shelf.settle().save(before, paragraph="Mine.").json()["name"] == "b.png"
    assert beside(tmp_path) == {"b.txt": b"Mine.\n"}
    assert shelf.read("a.png")["alt_text"] == "Picture 2."


def test_downloads_are_safe_in_a_spreadsheet(serve, tmp_path):
    save(tmp_path / "a.png", 1)
    shelf = serve().settle()
    item = shelf.save(shelf.read("a.png"), paragraph="=1+1").json()
    table = shelf.client.post("/api/collection/export", json=[item["id"]]).text
    assert next(csv.DictReader(io.StringIO(table)))["paragraph"] == "'=1+1"
    line = shelf.client.post("/api/collection/export?format=jsonl", json=[item["id"]]).text
    assert json.loads(line)["author"] == "person"


@pytest.mark.parametrize("served", [".", "page.html"])
def test_alt_text_is_written_to_a_page_and_taken_back(serve, tmp_path, served):
    Image.effect_noise((120, 90), 60).save(tmp_path / "a.png")
    (page := tmp_path / "page.html").write_bytes(old := b"<img src=a.png>\r\n<img src=b.png>")
    serve.model.describe_many = lambda _: [Description("", (Sentence("Grey gravel.", 0.9),))]
    shelf = serve("documents", tmp_path / served).settle()
    first, second = shelf.items().values()
    assert first["alt_text"] == "Grey gravel." and second["state"] == "doubtful"
    assert shelf.client.get(f"/api/documents/picture?id={first['id']}").status_code == 200
    assert shelf.save(second).status_code == 422 and page.read_bytes() == old
    one = shelf.save(first, alt_text='Say "hi"').json()
    two = shelf.save(second, decorative=True).json()
    assert b"Say &quot;hi&quot;" in page.read_bytes() and b'alt=""' in page.read_bytes()
    assert shelf.save(first, alt_text="Other").status_code == 409
    assert shelf.undo(one).status_code == 422  # the later save would be lost
    assert [shelf.undo(two).json(), shelf.undo(one).json()] == [second, first]
    assert page.read_bytes() == old


def test_a_search_goes_on_while_its_hits_match_and_says_if_it_stops_short(
    serve, tmp_path, monkeypatch
):
    for number in range(4):
        save(tmp_path / f"{number}.png", number).with_suffix(".txt").write_text("Aunt Ida.")
    shelf = serve().settle()
    for limits, count, is_cut in (((2, 5), 4, False), ((2, 3), 3, True)):
        monkeypatch.setattr(gallery, "MOST_HITS", limits)
        found = shelf.listing(q="Ida")
        assert (len(found["ids"]), found["is_cut"]) == (count, is_cut)


def test_a_save_is_found_before_its_turn_and_while_another_thread_indexes_it(
    serve, tmp_path, monkeypatch
):
    save(tmp_path / "a.png", 1)
    update, has_begun = LiveIndex._update, threading.Event()

    def slowly(index, part):
        has_begun.set()
        threading.Event().wait(0.3)
        update(index, part)

    monkeypatch.setattr(LiveIndex, "step", lambda index: False)
    shelf = serve()
    eventually(lambda: shelf.status()["to_index"] and not shelf.status()["to_draft"])
    shelf.listing(q="the draft has been indexed")
    monkeypatch.setattr(LiveIndex, "_update", slowly)
    item = shelf.save(shelf.read("a.png"), paragraph="Aunt Ida.").json()
    assert has_begun.wait(60)
    found = shelf.listing(q="Ida")
    assert (found["ids"], found["weak"]) == ([item["id"]], [])
