"""parascribe serve"""

from pathlib import Path
from typing import Annotated

from typer import Option

from parascribe.cli.options import Device, ModelName, Precision
from parascribe.core.errors import ParascribeError


def serve(
    index: Annotated[Path | None, Option(help="An index to search.")] = None,
    folder: Annotated[
        Path | None, Option(help="Pictures whose paragraphs are to be corrected.")
    ] = None,
    model: ModelName = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    token: Annotated[
        str | None,
        Option(envvar="PARASCRIBE_TOKEN", help="A secret that every request must carry."),
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Serve a web page and a JSON API to describe, search and correct."""
    try:
        from parascribe.server import server
    except ModuleNotFoundError as error:
        raise ParascribeError(
            f'serving needs {error.name}: in the checkout, run pip install ".[serve]"'
        ) from error
    server.serve(model, index, folder, host, port, token, device, precision)
