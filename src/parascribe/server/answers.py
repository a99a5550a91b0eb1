"""How the server answers: JSON that any file name fits in, pictures, downloads and refusals."""

import json
from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from parascribe.core.errors import ParascribeError, reason
from parascribe.data.pictures import Picture, name_of
from parascribe.data.thumbnails import thumbnail
from parascribe.server.shelves import Changed, ExportFormat, NotFound

_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


class Json(JSONResponse):
    """In ASCII, since a file's name need not be UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, default=vars, separators=(",", ":")).encode()


def jpeg(picture: Picture, longest: int, is_lasting: bool = False) -> Response:
    """`is_lasting` says that the address changes with the pixels, so a browser may keep them."""
    try:
        content = thumbnail(picture, longest, 80 if longest < 1000 else 88)
    except ParascribeError as error:
        raise ParascribeError(str(error).removeprefix(f"{name_of(picture)}: ")) from error
    headers = {"cache-control": "private, max-age=604800"} if is_lasting else None
    return Response(content, media_type="image/jpeg", headers=headers)


def download(parts: Iterable[str], format: ExportFormat) -> Response:
    headers = {"content-disposition": f'attachment; filename="parascribe.{format}"'}
    return Response("".join(parts), media_type=_TYPES[format], headers=headers)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(ParascribeError)
    def unusable(_: Request, error: ParascribeError) -> Response:
        return Json({"detail": str(error)}, 422)

    @app.exception_handler(OSError)
    def unreadable(_: Request, error: OSError) -> Response:
        return Json({"detail": f"{error.filename or 'a file'}: {reason(error)}"}, 422)

    @app.exception_handler(NotFound)
    def absent(_: Request, error: NotFound) -> Response:
        return Json({"detail": "no such picture"}, 404)

    @app.exception_handler(Changed)
    def changed(_: Request, error: Changed) -> Response:
        return Json({"detail": error.current}, 409)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        # Without the input, which JSON may be unable to hold.
        faults = [
            {name: fault[name] for name in ("type", "loc", "msg")} for fault in error.errors()
        ]
        return Json({"detail": faults}, 422)

    @app.exception_handler(ClientDisconnect)
    def cut_off(_: Request, error: ClientDisconnect) -> Response:
        return Json({"detail": "the upload was cut off"}, 400)
