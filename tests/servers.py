"""A real server in this process, around a describer and a search that cost nothing."""

import http.client
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import uvicorn
from stand_ins import StandIn, number_of

from parascribe import Case, Describer, Description, Failure, ParascribeError, Sentence
from parascribe.retrieval.store import Store
from parascribe.server import background
from parascribe.server.app import create_app
from parascribe.server.batcher import Batcher
from parascribe.server.live_index import LiveIndex
from parascribe.server.server import Service

TOKEN = "a+long/enough=secret"
DOUBTED = "A dog sleeps there."


class Drafter(Describer):
    """It doubts a sentence about every third picture, and is unsure of number 26."""

    author = "stand-in 1"

    def __init__(self):
        self.described, self.may_go_on, self.has_begun = [], threading.Event(), threading.Event()
        self.may_go_on.set()

    def describe_many(self, pictures, **options):
        for case in map(Case.of, pictures):
            self.has_begun.set()
            assert self.may_go_on.wait(60)
            try:
                self.described.append(number := number_of(case.pictures[0]))
            except ParascribeError as error:
                yield Failure(case.name, str(error))
                continue
            sentences = [Sentence(f"Picture {number}.", 0.9), Sentence("It is plain.", 0.8)]
            if number % 3 == 0:
                sentences.insert(1, Sentence(DOUBTED, 0.4 - number / 100, doubtful=True))
            if words := options.get("words"):
                sentences.append(Sentence(f"It has {words} words.", 0.9))
            said = tuple(sentences) * (number != 26)
            yield Description(case.name, said, None, ("plain", f"n{number}"), "", self.author)


class WordSearch:
    """A hit is weak unless its paragraph has the query in it."""

    def __init__(self, live):
        self.path = live.path

    def search(self, query, top, method, folder=None, since=None, until=None):
        with closing(Store(self.path)) as store:
            texts = [store.text(entry.row) for entry in store.known()]
        hits = [
            SimpleNamespace(image=path, paragraph=text, author=author, weak=query not in text)
            for path, text, author in texts
            if not folder or Path(path).is_relative_to(folder)
        ]
        return sorted(hits, key=lambda hit: hit.weak)[:top]


def stand_in_for_search(patch):
    StandIn().install(patch)
    patch.setattr(LiveIndex, "_opened", lambda live: WordSearch(live))
    patch.setattr(background, "RESCAN_SECONDS", 0.2)


def app_for(path, model, token=None, **more):
    work = Service(path, **more).background(Batcher(lambda: model))
    return create_app(work, token)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.03)
    return outcome


class Served:
    """It can be stopped, and started again at the same address."""

    def __init__(self, path, model=None, token=None):
        self.path, self.model, self.token, self.port = path, model or Drafter(), token, 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = app_for(self.path, self.model, self.token)
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()
        eventually(lambda: self.server.started)

    def stop(self):
        self.model.may_go_on.set()
        self.server.should_exit = True
        self.thread.join()


@contextmanager
def proxy_for(served, prefix):
    """As nginx is by default: it sends its own Host, and answers 502 when the server is gone."""

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", served.port)) as link:
                    link.request(self.command, self.path.removeprefix(prefix), body, headers)
                    answer = link.getresponse()
                    status, sent, content = answer.status, answer.getheaders(), answer.read()
            except (OSError, http.client.HTTPException):
                status, sent, content = 502, [("content-type", "text/html")], b"Bad Gateway"
            with suppress(OSError):
                self.send_response_only(status)
                for name, value in sent:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{proxy.server_port}{prefix}/"
        finally:
            proxy.shutdown()
