"""Starting the server."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from PIL import Image

from parascribe.captioners.base import Describer
from parascribe.captioners.loading import load
from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.network import is_loopback
from parascribe.core.progress import log
from parascribe.retrieval.searching import Index
from parascribe.server.api import create_app
from parascribe.server.corrections import Corrections

SHORTEST_TOKEN = 12


def serve(
    model_name: str | None,
    index_path: Path | None,
    folder: Path | None,
    host: str,
    port: int,
    token: str | None,
    device: str,
    precision: str,
) -> None:
    if not token and not is_loopback(host):
        raise UsageError(
            f"{host} can be reached by others, so it needs --token or PARASCRIBE_TOKEN"
        )
    if token and len(token) < SHORTEST_TOKEN:
        raise UsageError(f"the token needs at least {SHORTEST_TOKEN} characters")
    corrections = Corrections(folder) if folder else None
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ParascribeError(f"{host}:{port}: cannot listen there ({reason(error)})") from error
    # Once two threads have used torch, OpenMP's workers sleep between steps, which slows them all.
    thread = ThreadPoolExecutor(1)
    with listener:
        model, index = thread.submit(_load, model_name, index_path, device, precision).result()
        _listen(listener, host, token, create_app(model, index, corrections, token, thread))


def _load(
    name: str | None, index_path: Path | None, device: str, precision: str
) -> tuple[Describer, Index | None]:
    index = Index(index_path, None, device, precision) if index_path else None
    model = load(name, device, precision)
    if model.reads_features:
        raise UsageError(f"{name}: reads precomputed features, so it cannot serve pictures")
    model.describe(Image.new("RGB", (64, 64)))  # loads the encoder, so the first request need not
    return model, index


def _listen(listener: socket.socket, host: str, token: str | None, app: FastAPI) -> None:
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    log.info("Serving on %s%s", address, " (add #token=YOUR_TOKEN in a browser)" if token else "")
    config = uvicorn.Config(app, log_level="warning", limit_concurrency=512)
    uvicorn.Server(config).run([listener])
