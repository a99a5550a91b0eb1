"""parascribe serve"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from parascribe.cli.options import Device, Exclude, ModelName, Precision
from parascribe.core.errors import ParascribeError, UsageError


def serve(
    path: Annotated[
        Path | None, Argument(help="A folder of pictures, a site's folder, or a document.")
    ] = None,
    index: Annotated[
        Path | None, Option(help="The index to search, if not the folder's own.")
    ] = None,
    folder: Annotated[Path | None, Option(help="The same as PATH.")] = None,
    root: Annotated[
        Path | None, Option(help="Where a site's addresses that begin with / start.")
    ] = None,
    exclude: Exclude = None,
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
    """Serve a web page to find, read and correct pictures' text, and a JSON API."""
    if path and folder:
        raise UsageError("give the folder once: as PATH or as --folder")
    try:
        from parascribe.server.server import Service
    except ModuleNotFoundError as error:
        raise ParascribeError(
            f'serving needs {error.name}: in the checkout, run pip install ".[serve]"'
        ) from error
    service = Service(path or folder, index, root, exclude or (), model, device, precision)
    service.serve(host, port, token)
