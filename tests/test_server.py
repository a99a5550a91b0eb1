import io
import mimetypes
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from toys import COLOURS, picture_of

import parascribe
from parascribe.server import guard
from parascribe.server.api import create_app
from parascribe.server.corrections import Corrections

TOKEN = "a-long-enough-secret"


def png(colour):
    picture_of(colour, 80).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for colour in COLOURS:
        (tmp_path / f"photos/{colour}.png").write_bytes(png(colour))
    return tmp_path / "photos"


@pytest.fixture
def model(trained):
    return parascribe.load(trained)


@pytest.fixture
def client(model, trained, folder, tmp_path):
    parascribe.index(folder, tmp_path / "index", trained)
    app = create_app(model, parascribe.Index(tmp_path / "index"), Corrections(folder))
    with TestClient(app, "http://localhost:8000") as client:
        yield client


def test_describes_a_body_or_a_form(client):
    raw = client.post("/api/describe?sentences=1", content=png("red")).json()
    form = client.post("/api/describe?sentences=1", files={"file": png("red")}).json()
    assert raw == form and raw["paragraph"] == raw["alt_text"] == "The picture is red."
    refused = client.post("/api/describe", content=b"junk")
    assert refused.status_code == 422 and "not a picture" in refused.json()["detail"]
    assert client.post("/api/describe?words=5&sentences=1", content=png("red")).status_code == 422
    assert "/api/describe" in client.get("/docs").text and "<main>" in client.get("/").text


def test_concurrent_requests_are_batched_and_never_swapped(client, model, monkeypatch):
    sizes, describe_many, asked = [], model.describe_many, [*COLOURS] * 8
    monkeypatch.setattr(
        model, "describe_many", lambda p, **o: sizes.append(len(p)) or describe_many(p, **o)
    )
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(
            lambda colour: client.post("/api/describe", content=png(colour)).json(), asked
        )
        assert [answer["paragraph"].split()[3][:-1] for answer in answers] == asked
    assert max(sizes) > 1


def test_upload_size_and_queue_length_are_capped(client, model, monkeypatch):
    monkeypatch.setattr(guard, "MAX_UPLOAD_BYTES", 20_000)
    for body in (b"x" * 30_000, iter([b"x" * 15_000] * 2)):  # with a stated length, and without
        assert client.post("/api/describe", content=body).status_code == 413
    busy, release, describe_many = threading.Event(), threading.Event(), model.describe_many
    monkeypatch.setattr(guard, "MAX_WAITING", 1)
    monkeypatch.setattr(
        model,
        "describe_many",
        lambda p, **o: (busy.set(), release.wait(30), describe_many(p, **o))[2],
    )
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/api/describe", content=png("red"))
        busy.wait(30)
        second = client.post("/api/describe", content=png("red"))
        release.set()
    assert (first.result().status_code, second.status_code) == (200, 503)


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


def test_any_other_address_needs_the_token(run, model):
    assert "needs --token" in run("serve", "--host", "0.0.0.0").err
    client = TestClient(create_app(model, token=TOKEN), "http://photos.example")
    statuses = [
        client.get("/api/status", headers={"authorization": f"Bearer {t}"}).status_code
        for t in ("wrong", TOKEN)
    ]
    assert statuses == [401, 200]


def test_works_behind_a_proxy_that_rewrites_the_host(model):
    client = TestClient(create_app(model, token=TOKEN), "http://127.0.0.1:8000")
    client.headers["origin"] = "https://photos.example"
    assert client.get("/page.js").status_code == 200
    assert client.post("/api/describe", content=png("red")).status_code == 401
    client.headers["authorization"] = f"Bearer {TOKEN}"
    answer = client.post("/api/describe", content=png("red"))
    assert answer.status_code == 200 and "access-control-allow-origin" not in answer.headers


def test_the_pages_types_are_not_the_systems(model, monkeypatch):
    mimetypes.init()
    for suffix in (".html", ".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    client = TestClient(create_app(model), "http://localhost")
    types = [client.get(f"/{name}").headers["content-type"] for name in ("", "page.js", "page.css")]
    assert types == [f"text/{kind}; charset=utf-8" for kind in ("html", "javascript", "css")]


def test_touches_only_the_files_that_it_was_given(client, folder, tmp_path):
    (outside := tmp_path / "private.png").write_bytes(png("red"))
    (tmp_path / "private.txt").write_text("Secret.")
    (folder / "link.png").symlink_to(outside)
    (folder / "red.txt").symlink_to(tmp_path / "private.txt")
    for name in ("../private.png", str(outside), "link.png", "red.txt", "\0"):
        assert client.get("/api/folder/picture", params={"name": name}).status_code == 404
    assert client.get("/api/folder/text?name=red.png").status_code == 422
    assert client.get("/api/thumbnail", params={"image": str(outside)}).status_code == 404
    (hit,) = client.post("/api/search", json={"query": "lake", "method": "text"}).json()["results"]
    assert client.get("/api/thumbnail", params={"image": hit["image"]}).content[:2] == b"\xff\xd8"


def test_an_edit_made_elsewhere_is_not_lost(client, folder):
    def save(text, version):
        return client.put("/api/folder/text?name=red.png", json={"text": text, "version": version})

    version = save("Mine.", client.get("/api/folder/text?name=red.png").json()["version"]).json()[
        "version"
    ]
    (folder / "red.txt").write_text("Theirs.")
    conflict = save("Mine again.", version)
    assert conflict.status_code == 409 and (folder / "red.txt").read_text() == "Theirs."
    save("Both.", conflict.json()["detail"]["version"])
    assert (folder / "red.txt").read_text() == "Both.\n"
