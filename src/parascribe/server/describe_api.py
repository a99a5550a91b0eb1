"""Describing a picture that is sent, and the routes that go with that."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from parascribe.captioners.base import ModelInput
from parascribe.collection.formats import FORMATS, as_json
from parascribe.collection.texts import Edited, Words, sentences_of
from parascribe.core.description import Failure, Sentence
from parascribe.generation.options import Changes
from parascribe.server.answers import download, jpeg
from parascribe.server.batcher import Batcher
from parascribe.server.shelves import ExportFormat, Texts

Size = Annotated[int, Query(ge=16, le=8000, description="The most pixels a side.")]
_PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Wishes(BaseModel):
    words: int | None = Field(default=None, ge=1, le=300)
    sentences: int | None = Field(default=None, ge=1, le=30)
    opening: str | None = Field(default=None, max_length=200)
    forbid: list[str] = Field(default=[], max_length=100)
    neutral: bool = False


class Described(BaseModel):
    paragraph: str
    alt_text: str
    unsure: bool
    sentences: list[Sentence]
    keywords: list[str] = []
    text: str = Field(default="", description="Large print that was read in the picture.")
    author: str = Field(default="", description="The model's name and version.")


class Entry(Texts):
    image: str
    sentences: list[Sentence] = []
    text: str = ""
    author: str = ""


def describing_routes(batcher: Batcher) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/describe", response_model=Described, openapi_extra=_PICTURE_BODY)
    async def describe(request: Request, wishes: Annotated[Wishes, Query()]) -> dict[str, Any]:
        """Describe the picture that is the request's body, or the one file of a form."""
        return await described(batcher, await _upload(request), wishes)

    @routes.post("/preview", openapi_extra=_PICTURE_BODY)
    async def preview(request: Request, size: Size = 1600) -> Response:
        """The picture that is sent, as an upright sRGB JPEG."""
        return await run_in_threadpool(jpeg, await _upload(request), size)

    @routes.post("/export")
    def export(entries: list[Entry], format: ExportFormat = "csv") -> Response:
        """The texts that are sent, as `describe` would write them."""
        layout = FORMATS[format]()
        return download([layout.header, *(layout.entry(_edited(e)) for e in entries)], format)

    return routes


async def described(batcher: Batcher, picture: ModelInput, wishes: Wishes) -> dict[str, Any]:
    options = Changes(
        words=wishes.words,
        sentences=wishes.sentences,
        opening=wishes.opening,
        forbid=wishes.forbid or None,
        neutral=wishes.neutral or None,
    )
    result = await asyncio.wrap_future(batcher.submit([picture], options)[0])
    if isinstance(result, Failure):
        raise HTTPException(422, result.message.removeprefix(f"{result.image}: "))
    return as_json(result)


async def _upload(request: Request) -> bytes:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return await request.body()
    async with request.form(max_files=1) as form:
        files = [value for value in form.values() if isinstance(value, UploadFile)]
        return await files[0].read() if files else b""


def _edited(entry: Entry) -> Edited:
    sentences = tuple(entry.sentences) or sentences_of(entry.paragraph)
    words = Words(entry.paragraph, entry.alt_text)
    return Edited(
        entry.image, sentences, None, tuple(entry.keywords), entry.text, entry.author, words
    )
