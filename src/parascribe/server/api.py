"""The JSON API, and the page that uses it."""

import asyncio
import json
from concurrent.futures import Executor
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile

from parascribe import __version__
from parascribe.captioners.base import Describer, ModelInput
from parascribe.collection.formats import as_json
from parascribe.core.description import Failure, Sentence
from parascribe.core.errors import ParascribeError
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.thumbnails import page, thumbnail
from parascribe.generation.options import Changes
from parascribe.server.batcher import Batcher
from parascribe.server.corrections import Conflict, Corrections, Saved
from parascribe.server.guard import Guard

if TYPE_CHECKING:
    from parascribe.retrieval.searching import Index

_PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _PageFiles(StaticFiles):
    """Not by the system's table of types: Windows may call a script text/plain."""

    def file_response(self, full_path: Any, *more: Any, **named: Any) -> Response:
        response = super().file_response(full_path, *more, **named)
        if kind := _PAGE_TYPES.get(Path(full_path).suffix):
            response.headers["content-type"] = f"{kind}; charset=utf-8"
        return response


class Wishes(BaseModel):
    words: int | None = Field(default=None, ge=1, le=300)
    sentences: int | None = Field(default=None, ge=1, le=30)
    opening: str | None = Field(default=None, max_length=200)
    forbid: list[str] = Field(default=[], max_length=100)


class Described(BaseModel):
    paragraph: str
    alt_text: str
    unsure: bool
    sentences: list[Sentence]
    keywords: list[str] = []
    text: str = Field(default="", description="Large print that was read in the picture.")
    author: str = Field(default="", description="The model's name and version.")


class SearchRequest(BaseModel):
    query: str = Field(max_length=MAX_TEXT_CHARACTERS)
    top: int = Field(default=10, ge=1, le=100)
    method: Literal["default", "text", "encoding"] = "default"


class Edit(BaseModel):
    text: str = Field(max_length=MAX_TEXT_CHARACTERS - 1)
    version: str = Field(description="As last read; a save over any other version gets 409.")


def create_app(
    model: Describer,
    index: "Index | None" = None,
    corrections: Corrections | None = None,
    token: str | None = None,
    thread: Executor | None = None,
) -> FastAPI:
    # FastAPI's own docs page loads its scripts from the network.
    app = FastAPI(title="parascribe", version=__version__, docs_url=None, redoc_url=None)
    batcher = Batcher(model, thread)

    @app.exception_handler(ParascribeError)
    def refuse(_: Request, error: ParascribeError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.get("/api/status")
    def status() -> dict[str, bool]:
        """Which of the optional parts this server has."""
        return {"search": index is not None, "folder": corrections is not None}

    @app.post("/api/describe", response_model=Described, openapi_extra=_PICTURE_BODY)
    async def describe(request: Request, wishes: Annotated[Wishes, Query()]) -> dict[str, Any]:
        """Describe the picture that is the request's body, or the one file of a form."""
        return await _described(batcher, await _upload(request), wishes)

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(_docs_page(app.openapi()))

    if index is not None:
        app.include_router(_search_routes(index, batcher.thread))
    if corrections is not None:
        app.include_router(_folder_routes(corrections, batcher))
    app.mount("/", _PageFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_middleware(Guard, token=token)
    return app


async def _upload(request: Request) -> bytes:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return await request.body()
    async with request.form(max_files=1) as form:
        files = [value for value in form.values() if isinstance(value, UploadFile)]
        return await files[0].read() if files else b""


async def _described(batcher: Batcher, picture: ModelInput, wishes: Wishes) -> dict[str, Any]:
    options = Changes(
        words=wishes.words,
        sentences=wishes.sentences,
        opening=wishes.opening,
        forbid=wishes.forbid or None,
    )
    result = await batcher.describe(picture, options)
    if isinstance(result, Failure):
        raise HTTPException(422, result.message.removeprefix(f"{result.image}: "))
    return as_json(result)


def _search_routes(index: "Index", thread: Executor) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/search")
    async def search(asked: SearchRequest) -> Response:
        """The indexed pictures that best fit a description."""
        # On the describer's thread: torch is slower once a second thread has used it.
        hits = await asyncio.wrap_future(
            thread.submit(index.search, asked.query, asked.top, asked.method)
        )
        found = {"query": asked.query, "results": [vars(hit) for hit in hits]}
        return Response(json.dumps(found), media_type="application/json")

    @routes.get("/thumbnail")
    def indexed_picture(image: str) -> Response:
        """A small JPEG of a picture in the index."""
        if image not in index:
            raise HTTPException(404, "no such picture in the index")
        return Response(thumbnail(image, 320), media_type="image/jpeg")

    return routes


def _folder_routes(corrections: Corrections, batcher: Batcher) -> APIRouter:
    routes = APIRouter(prefix="/api/folder")

    def picture(name: str) -> Path:
        if (path := corrections.picture(name)) is None:
            raise HTTPException(404, "no such picture in the folder")
        return path

    @routes.get("")
    def names() -> list[str]:
        """The folder's pictures."""
        return corrections.names()

    @routes.get("/picture")
    def view(name: str) -> Response:
        """A picture as a JPEG of at most 1,000 pixels a side."""
        return Response(thumbnail(picture(name), 1000), media_type="image/jpeg")

    @routes.post("/draft", response_model=Described)
    async def draft(name: str) -> dict[str, Any]:
        """The model's paragraph for a picture. Nothing is saved."""
        return await _described(batcher, picture(name), Wishes())

    @routes.get("/text")
    def read(name: str) -> Saved:
        """The text saved beside a picture, and its version."""
        return corrections.read(picture(name))

    @routes.put("/text")
    def save(name: str, edit: Edit) -> Saved:
        """Save a picture's text, unless someone else has changed it meanwhile."""
        try:
            return corrections.save(picture(name), edit.text, edit.version)
        except Conflict as conflict:
            raise HTTPException(409, vars(conflict.current)) from conflict

    return routes


def _docs_page(schema: dict[str, Any]) -> str:
    parts = ['<p>The same, for programs: <a href="openapi.json">openapi.json</a></p>']
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            names = ", ".join(parameter["name"] for parameter in operation.get("parameters", []))
            parts.append(
                f"<h2>{method.upper()} {escape(path)}</h2><p>{escape(operation['description'])}</p>"
            )
            parts.append(f"<p>Query parameters: {escape(names)}</p>" if names else "")
    parts.append(
        f"<h2>Bodies</h2><pre>{escape(json.dumps(schema['components']['schemas'], indent=1))}</pre>"
    )
    return page("parascribe API", "\n".join(parts))
