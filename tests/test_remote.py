"""A server's model, against a mock on loopback."""

import base64
import io
import json
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from parascribe import Case, Failure, ParascribeError, UsageError
from parascribe.captioners import api_client
from parascribe.captioners.remote import RemoteModel

KEY = "sk-a-secret-of-ours"
PICTURE = Image.new("RGB", (8, 8))


def says(text):
    return 200, {"choices": [{"message": {"content": text}}]}, {}


def pictures_in(body):
    parts = [part for part in body["messages"][0]["content"] if part["type"] == "image_url"]
    return [base64.b64decode(part["image_url"]["url"].split(",")[1]) for part in parts]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]}, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers, body))
        answers = self.server.answers  # the last one is given from then on
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer := answer(body) if callable(answer) else answer:
            self.reply(*answer)

    def reply(self, status, body, headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def start():
    servers = []

    def start():
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.models, server.answers, server.seen = ["eye"], [says("A cat naps.")], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start, monkeypatch):
    monkeypatch.setenv(api_client.KEY_VARIABLE, KEY)
    return start()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(api_client.time, "sleep", (waits := []).append)
    return waits


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
def test_describes_with_the_only_model_served(server, path):
    server.models = ["/home/me/eye.gguf"]
    result = RemoteModel(server.url + path).describe(PICTURE)
    assert (result.paragraph, result.author) == ("A cat naps.", "eye.gguf (server)")
    ((asked, headers, body),) = server.seen
    assert (asked, headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (body["model"], body["temperature"]) == ("/home/me/eye.gguf", 0)


def test_one_of_several_models_must_be_named(server):
    server.models = ["a:7b", "org/b"]
    with pytest.raises(UsageError, match=r"serves a:7b, org/b; name one as .*/v1#NAME"):
        RemoteModel(server.url)
    assert RemoteModel(f"{server.url}#org/b").describe(PICTURE).author == "org/b (server)"


def test_pictures_go_small_upright_and_without_metadata_or_name(server, tmp_path):
    exif = Image.Exif()
    exif[274], exif[315] = 6, "private"
    path = tmp_path / "private.jpg"
    Image.new("RGB", (2048, 1024)).save(path, exif=exif, comment="private", xmp=b"private")
    RemoteModel(server.url).describe(Case([path, Image.open(path)]))
    body = server.seen[0][2]
    assert [Image.open(io.BytesIO(sent)).size for sent in pictures_in(body)] == [(512, 1024)] * 2
    assert b"private" not in b"".join(pictures_in(body)) and "private" not in json.dumps(body)


def test_requests_overlap_and_results_keep_their_order(server):
    together = threading.Barrier(3, timeout=30)

    def answer(body):
        together.wait()
        return says(f"It is {Image.open(io.BytesIO(pictures_in(body)[0])).width} wide.")

    server.answers = [answer]
    pictures = [Image.new("L", (width, 1)) for width in range(1, 7)]
    *results, junk = RemoteModel(server.url).describe_many([*pictures, b"junk"])
    assert [result.paragraph for result in results] == [f"It is {n} wide." for n in range(1, 7)]
    assert isinstance(junk, Failure) and len(server.seen) == 6


def test_options_are_asked_for_and_enforced(server):
    server.answers = [says("<think>Hm.</think>\n# Title\nA **cat** naps. Dogs bark. It is. No.")]
    model = RemoteModel(server.url)
    options = {"method": "sample", "temperature": 0.7, "seed": 5}
    result = model.describe(PICTURE, prompt="Look.", sentences=2, forbid=["dog"], **options)
    body = server.seen[0][2]
    assert result.paragraph == "A cat naps. It is."
    assert (
        body["messages"][0]["content"][1]["text"]
        == "Look. Write 2 sentences. Never use these words: dog."
    )
    assert (body["temperature"], body["seed"]) == (0.7, 5)
    for wrong in ({"method": "beam"}, {"min_confidence": 0.5}):
        with pytest.raises(UsageError, match="a server's model"):
            model.describe_many([], **wrong)


def test_an_opening_is_continued_or_repeated_but_never_ignored(server):
    server.answers = [*map(says, [" a cat.", "a cat.", "Here is a cat.", "The cat naps."])]
    model = RemoteModel(server.url)
    for _ in range(3):
        assert model.describe(PICTURE, opening="Here is").paragraph == "Here is a cat."
    with pytest.raises(ParascribeError, match="does not go on from the opening"):
        model.describe(PICTURE, opening="Here is")


def test_retries_and_waits_as_long_as_it_is_told(server, waits):
    dropped, cut_off = None, (200, b"{", {"content-length": 9})
    server.answers = [
        (429, {}, {"retry-after": 30}),
        (500, b"", {}),
        dropped,
        cut_off,
        says("Yes."),
    ]
    assert RemoteModel(server.url).describe(PICTURE).paragraph == "Yes."
    assert waits[0] == 30 and waits[1] < waits[2] < waits[3]


@pytest.mark.parametrize(
    ("answer", "message", "requests", "stops"),
    [
        ((400, {"error": {"message": f"bad\n\x1b{KEY}"}}, {}), "HTTP 400 bad [key]", 1, False),
        ((500, {"error": "no memory"}, {}), "HTTP 500 no memory", 5, False),
        ((200, {"choices": []}, {}), "has no text", 1, False),
        (says(None), "has no text", 1, False),
        ((200, b" " * 4_000_001, {}), "far too long", 1, False),
        ((401, {"error": KEY[:12]}, {}), "refuses the key in PARASCRIBE_API_KEY", 1, True),
        ((404, {"error": "no such model"}, {}), "HTTP 404 no such model", 1, True),
        ((503, b"<html>", {}), "HTTP 503", 5, True),
        ((429, {}, {"retry-after": 3600}), "HTTP 429", 1, True),
        ((200, b"<html>", {}), "does not answer in JSON", 1, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_one_line_without_the_key(server, answer, message, requests, stops):
    server.answers = [answer]
    try:
        (failure,) = RemoteModel(server.url).describe_many([PICTURE])
        said, stopped = failure.message, False
    except ParascribeError as error:
        said, stopped = "".join(traceback.format_exception(error)), True
    assert message in said and KEY[:8] not in said
    assert (len(server.seen), stopped) == (requests, stops)


def test_the_key_is_not_stored_even_if_the_model_says_it(server):
    server.models, server.answers = [KEY], [says(f"It reads {KEY}.")]
    assert KEY not in repr(RemoteModel(server.url).describe(PICTURE))


def test_a_model_that_fails_on_every_picture_stops_the_run(server):
    server.answers = [(400, {"error": "text only"}, {})]
    with pytest.raises(ParascribeError, match="text only; stopped after 10 failures"):
        list(RemoteModel(server.url).describe_many([PICTURE] * 100))


def test_a_silent_server_times_out(server):
    model, over = RemoteModel(server.url), threading.Event()
    server.answers, model.client.timeout = [lambda _: over.wait(30) and None], 0.05
    (failure,) = model.describe_many([PICTURE])
    over.set()
    assert "no answer in 0.05 seconds" in failure.message


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ParascribeError, match=r"/v1: cannot be reached \(.*refused"):
            RemoteModel(f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_nothing_goes_to_another_server_by_redirect_or_proxy(server, start, monkeypatch):
    other = start()
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", "")
    server.answers = [(308, b"", {"location": "/moved"}), (307, b"", {"location": other.url})]
    with pytest.raises(ParascribeError, match="redirects elsewhere"):
        RemoteModel(server.url).describe(PICTURE)
    assert server.seen[1][0] == "/moved" and not other.seen


@pytest.mark.parametrize(
    "form", ["http://me:{key}@{host}", "http://{host}?key={key}", "http://{host}{key}"]
)
def test_a_secret_in_the_url_is_refused_unquoted(server, form):
    with pytest.raises(UsageError) as refusal:
        RemoteModel(form.format(key=KEY, host=server.url.removeprefix("http://")))
    assert KEY not in "".join(traceback.format_exception(refusal.value))
