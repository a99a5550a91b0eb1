"""Starting the server. It listens at once, and loads its models meanwhile."""

import logging
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import uvicorn
from PIL import Image

from parascribe.captioners.base import Describer
from parascribe.collection.archive import Archive
from parascribe.collection.formats import JsonLines
from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.network import is_loopback, is_url
from parascribe.core.progress import log
from parascribe.documents.alt import Documents
from parascribe.server.app import create_app
from parascribe.server.background import Background
from parascribe.server.batcher import Batcher
from parascribe.server.document_shelf import DocumentShelf
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.live_index import LiveIndex

SHORTEST_TOKEN = 12


@dataclass
class Service:
    path: Path | None = None  # a folder, or a document
    index: Path | None = None
    root: Path | None = None
    exclude: Sequence[str] = ()
    model: str | None = None
    device: str = "auto"
    precision: str = "auto"

    def serve(self, host: str, port: int, token: str | None) -> None:
        if not token and not is_loopback(host):
            raise UsageError(
                f"{host} can be reached by others, so it needs --token or PARASCRIBE_TOKEN"
            )
        if token and len(token) < SHORTEST_TOKEN:
            raise UsageError(f"the token needs at least {SHORTEST_TOKEN} characters")
        refusals: list[ParascribeError] = []

        def load() -> Describer:
            try:
                return self._load()
            except ParascribeError as error:
                # A wrong call ends the server. The default model may only lack the network.
                if self.model or isinstance(error, UsageError):
                    refusals.append(error)
                    server.should_exit = True
                raise

        with _listener(host, port) as listener:
            app = create_app(self.background(Batcher(load)), token)
            name, port = f"[{host}]" if ":" in host else host, listener.getsockname()[1]
            log.info(
                "Serving on http://%s:%s/%s", name, port, " (it asks for the token)" * bool(token)
            )
            log.setLevel(max(log.level, logging.WARNING))  # the page shows the progress
            config = uvicorn.Config(
                app, log_level="warning", limit_concurrency=512, timeout_graceful_shutdown=10
            )
            server = uvicorn.Server(config)
            server.run([listener])
        if refusals:
            raise refusals[0]

    def background(self, batcher: Batcher) -> Background:
        folder = documents = index = None
        if self.root and not self.root.is_dir():
            raise UsageError(f"{self.root}: the root must be a folder")
        if self.path and self.path.is_file():
            document = Documents(self.path, self.root)
            if not document.missing() and document.errors:
                raise ParascribeError(f"{document.errors[0]}; serve takes a folder or a document")
        elif self.path:
            folder = FolderShelf(self.path, self.exclude)
        if self.path:
            documents = DocumentShelf(self.path, self.root, self.exclude)
        if path := self.index or (folder and folder.own_index):
            index = LiveIndex(path, folder.folder if folder else None, self.device, self.precision)
        # `describe` takes a draft for its own if the maker is the same.
        maker = cache(lambda: Archive(JsonLines(), self.model, keeps=True).maker)
        return Background(batcher, folder, index, documents, maker)

    def _load(self) -> Describer:
        from parascribe.captioners.loading import load

        model = load(self.model, self.device, self.precision)
        if model.reads_features:
            raise UsageError(
                f"{self.model}: reads precomputed features, so it cannot serve pictures"
            )
        if not is_url(self.model or ""):  # loads the encoder, so that the first request need not
            model.describe(Image.new("RGB", (64, 64)))
        return model


def _listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ParascribeError(f"{host}:{port}: cannot listen there ({reason(error)})") from error
