"""The API for programs, and who may use it."""

import io
import mimetypes
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from servers import TOKEN, Drafter, Served, app_for, eventually, stand_in_for_search
from stand_ins import numbered, save
from toys import COLOURS, picture_of

import parascribe
from parascribe.server import guard
from parascribe.server.batcher import Batcher


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture
def model():
    return Drafter()


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "photos/one.png", 1).parent


@pytest.fixture
def client(model, folder, monkeypatch):
    stand_in_for_search(monkeypatch)
    with TestClient(app_for(folder, model), "http://localhost:8000") as client:
        eventually(
            lambda: client.post("/api/collection/list", json={}).json()["counts"].get("draft")
        )
        yield client


def test_the_command_indexes_drafts_and_searches_with_a_real_model(trained, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    picture_of("red").save(elsewhere := tmp_path / "elsewhere.png")
    parascribe.index(elsewhere, tmp_path / "index", trained)
    for colour in COLOURS:
        picture_of(colour, 80).save(folder / f"{colour}.png")
    flags = ["--model", trained, "--index", tmp_path / "index", "--folder", folder, "--port", "0"]
    command = [sys.executable, "-m", "parascribe", "serve", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            client = httpx.Client(base_url=f"{address}api/", timeout=60, trust_env=False)
            raw = client.post("describe?sentences=1", content=elsewhere.read_bytes()).json()
            assert raw["paragraph"] == raw["alt_text"] == "The picture is red."
            assert client.post("describe?words=5&sentences=1", content=b"").status_code == 422
            eventually(
                lambda: not any(map(client.get("status").json().get, ("to_draft", "to_index")))
            )
            client.put("folder/text?name=blue.png", json={"text": "Loch Ness.", "version": ""})
            (hit,) = client.post("search", json={"query": "loch", "method": "text"}).json()[
                "results"
            ]
            assert (hit["image"], hit["author"]) == (str(folder / "blue.png"), "person")
            assert (
                client.get("thumbnail", params={"image": hit["image"]}).content[:2] == b"\xff\xd8"
            )
            ids = client.post("collection/list", json={"q": "a red barn"}).json()["ids"]
            items = {i["name"]: i for i in client.post("collection/items", json=ids).json()}
            assert items["red.png"]["is_editable"] and not items["elsewhere.png"]["is_editable"]
            assert "elsewhere.png,The picture" in client.post("collection/export", json=ids).text
        finally:
            server.terminate()
        assert server.stderr.read() == ""


def test_wrong_calls_get_one_line(run, tmp_path):
    assert "needs --token" in run("serve", "--host", "0.0.0.0").err
    for arguments, words in {
        (tmp_path / "absent",): "no such folder",
        (save(tmp_path / "a.png", 1),): "takes a folder or a document",
        ("--index", tmp_path): "not an index",
        ("--model", tmp_path): str(tmp_path),
    }.items():
        outcome = run("serve", "--port", "0", *arguments)
        assert outcome.status and words in outcome.err.splitlines()[-1]


def test_describes_a_body_or_a_form(client):
    raw = client.post("/api/describe", content=encoded(numbered(2))).json()
    assert raw == client.post("/api/describe", files={"file": encoded(numbered(2))}).json()
    assert raw["alt_text"] == "Picture 2."
    refused = client.post("/api/describe", content=b"junk")
    assert refused.status_code == 422 and "not a picture" in refused.json()["detail"]
    assert "/api/describe" in client.get("/docs").text


def test_previews_are_upright_whatever_the_format(client):
    (exif := Image.Exif())[0x112] = 6
    for format in ("WEBP", "TIFF"):
        preview = client.post("/api/preview", content=encoded(numbered(1), format, exif=exif))
        assert Image.open(io.BytesIO(preview.content), formats=["JPEG"]).size == (16, 24)


def test_people_go_first_in_one_batch_and_are_never_swapped(model, monkeypatch):
    sizes, describe_many = [], model.describe_many
    monkeypatch.setattr(model, "describe_many", lambda p: sizes.append(len(p)) or describe_many(p))
    batcher = Batcher(lambda: model)
    answers = batcher.submit([numbered(1), numbered(2)], {}, is_urgent=False)
    answers += [batcher.submit([numbered(number)], {})[0] for number in (4, 5, 7)]
    batcher.thread.start()
    texts = [answer.result(60).alt_text for answer in answers]
    batcher.stop()
    assert texts == [f"Picture {number}." for number in (1, 2, 4, 5, 7)]
    assert (model.described, sizes) == ([4, 5, 7, 1, 2], [3, 2])


def test_upload_size_and_queue_length_are_capped(client, model, monkeypatch):
    monkeypatch.setattr(guard, "MAX_UPLOAD_BYTES", 20_000)
    for body in (b"x" * 30_000, iter([b"x" * 15_000] * 2)):  # with a stated length, and without
        assert client.post("/api/describe", content=body).status_code == 413
    monkeypatch.setattr(guard, "MAX_WAITING", 1)
    model.may_go_on.clear()
    model.has_begun.clear()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/api/describe", content=encoded(numbered(1)))
        model.has_begun.wait(30)
        second = client.post("/api/describe", content=encoded(numbered(1)))
        model.may_go_on.set()
    assert (first.result().status_code, second.status_code) == (200, 503)


@pytest.mark.parametrize("body", [r'{"query": "half \ud83d"}', '{"query": "a", "top": NaN}', "{"])
def test_malformed_json_is_refused(client, body):
    answer = client.post("/api/search", content=body, headers={"content-type": "application/json"})
    assert answer.status_code == 422 and answer.json()["detail"][0]["msg"]


def test_a_cut_off_upload_logs_nothing(caplog):
    served = Served(None)
    with socket.create_connection(("127.0.0.1", served.port)) as link:
        head = "POST /api/describe HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n"
        link.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in link.recv(100)
    served.stop()
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_other_hosts_and_origins_are_refused(client):
    statuses = [
        client.get("/api/status", headers=headers).status_code
        for headers in (
            {"host": "other.example"},
            {"origin": "http://other.example"},
            {"origin": "null"},
            {"origin": "http://localhost:8000"},
        )
    ]
    assert statuses == [400, 403, 403, 200]


def test_the_token_is_needed_and_any_host_will_then_do(model):
    client = TestClient(app_for(None, model, TOKEN), "http://127.0.0.1:8000")
    client.headers["origin"] = "https://photos.example"
    assert "HTTPBearer" in client.get("/openapi.json").json()["components"]["securitySchemes"]
    for token, words in (("", "missing"), ("Bearer other", "wrong")):
        answer = client.get("/api/status", headers={"authorization": token})
        assert answer.status_code == 401 and words in answer.json()["detail"]
    answer = client.get("/api/status", headers={"authorization": f"Bearer {TOKEN}"})
    assert answer.status_code == 200 and "access-control-allow-origin" not in answer.headers


def test_the_pages_types_are_not_the_systems(model, monkeypatch):
    mimetypes.init()
    for suffix in (".html", ".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    client = TestClient(app_for(None, model), "http://localhost")
    types = [client.get(f"/{name}").headers["content-type"] for name in ("", "page.js", "page.css")]
    assert types == [f"text/{kind}; charset=utf-8" for kind in ("html", "javascript", "css")]


def test_touches_only_the_files_that_it_was_given(client, folder, tmp_path):
    outside = save(tmp_path / "private.png", 2)
    (tmp_path / "private.txt").write_text("Private.")
    (folder / "link.png").symlink_to(outside)
    (folder / "one.txt").symlink_to(tmp_path / "private.txt")
    for name in ("../private.png", str(outside), "link.png", "one.txt", "\0"):
        assert client.get("/api/folder/picture", params={"name": name}).status_code == 404
    assert client.get("/api/folder/text?name=one.png").status_code == 422
    assert client.get("/api/thumbnail", params={"image": str(outside)}).status_code == 404
    assert client.get("/api/collection/picture", params={"id": f"@{outside}"}).status_code == 404
    eventually(lambda: "link.png" in str(client.get("/api/status").json()["notes"]))
    (id,) = client.post("/api/collection/list", json={}).json()["ids"]
    assert "Private" not in client.get("/api/collection/item", params={"id": id}).text


def test_an_edit_made_elsewhere_is_not_lost(client, folder):
    def put(text, version):
        return client.put("/api/folder/text?name=one.png", json={"text": text, "version": version})

    assert client.get("/api/folder").json() == ["one.png"]
    assert client.get("/api/folder/text?name=one.png").json() == {"text": "", "version": ""}
    assert client.post("/api/folder/draft?name=one.png").json()["alt_text"] == "Picture 1."
    version = put("Mine.", "").json()["version"]
    (folder / "one.txt").write_text("Theirs.")
    conflict = put("Mine again.", version)
    assert conflict.status_code == 409 and (folder / "one.txt").read_text() == "Theirs."
    put("Both.", conflict.json()["detail"]["version"])
    assert (folder / "one.txt").read_text() == "Both.\n"
    assert not list(folder.glob("*.xmp"))
