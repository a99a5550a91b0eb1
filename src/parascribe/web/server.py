"""Starting the server."""

import socket
from pathlib import Path

import uvicorn
from PIL import Image

from parascribe.describer import Describer, load
from parascribe.errors import ParascribeError, UsageError, reason
from parascribe.progress import log
from parascribe.web.api import create_app
from parascribe.web.corrections import Corrections
from parascribe.web.guard import is_loopback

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
    corrections, index = Corrections(folder) if folder else None, None
    if index_path:
        from parascribe.search.searching import Index

        index = Index(index_path, None, device, precision)
    model: Describer = (
        index.model if index and not model_name else load(model_name, device, precision)
    )
    if model.reads_features:
        raise UsageError(f"{model_name}: reads precomputed features, so it cannot serve pictures")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ParascribeError(f"{host}:{port}: cannot listen there ({reason(error)})") from error
    model.describe(Image.new("RGB", (64, 64)))  # loads the encoder, so the first request need not
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    log.info("Serving on %s%s", address, " (add #token=YOUR_TOKEN in a browser)" if token else "")
    config = uvicorn.Config(
        create_app(model, index, corrections, token), log_level="warning", limit_concurrency=512
    )
    uvicorn.Server(config).run([listener])
