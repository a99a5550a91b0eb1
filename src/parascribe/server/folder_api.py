"""The folder's pictures by name, and their paragraphs alone: the simpler routes, for programs."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from parascribe.collection.texts import Words, combined, text_id
from parascribe.core.errors import ParascribeError
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.server.answers import Json, jpeg
from parascribe.server.batcher import Batcher
from parascribe.server.describe_api import Described, Wishes, described
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.shelves import Changed, Item, Revision


class Saved(BaseModel):
    text: str = Field(max_length=MAX_TEXT_CHARACTERS - 1)
    version: str = Field(description="As last read; a save over any other version gets 409.")


def folder_routes(folder: FolderShelf, batcher: Batcher) -> APIRouter:
    routes = APIRouter(prefix="/api/folder")

    def current(name: str) -> Item:
        if not (item := folder.read(folder.find(name))).is_editable:
            raise ParascribeError(f"{name}: {item.note}")
        return item

    @routes.get("", response_model=list[str])
    def names() -> Response:
        """The folder's pictures."""
        return Json(folder.names())

    @routes.get("/picture")
    def view(name: str) -> Response:
        """A picture as a JPEG of at most 1,000 pixels a side."""
        return jpeg(folder.picture(folder.find(name)), 1000)

    @routes.post("/draft", response_model=Described)
    async def draft(name: str) -> dict[str, Any]:
        """The model's paragraph for a picture. Nothing is saved."""
        path = await run_in_threadpool(lambda: folder.picture(folder.find(name)))
        return await described(batcher, path, Wishes())

    @routes.get("/text")
    def read(name: str) -> Saved:
        """The text saved beside or in a picture, and its version."""
        return _saved(folder, current(name))

    @routes.put("/text")
    def save(name: str, edit: Saved) -> Saved:
        """Save a picture's text, unless someone else has changed it meanwhile."""
        item = current(name)
        is_implied = item.alt_text == combined("", None, Words(item.paragraph)).alt_text
        revision = Revision(
            paragraph=edit.text,
            alt_text="" if is_implied else item.alt_text,
            keywords=list(item.keywords),
            version=item.version,
        )
        try:
            if _saved(folder, item).version != edit.version:
                raise Changed(item)
            return _saved(folder, folder.save(item.id, revision))
        except Changed as changed:
            raise HTTPException(409, _saved(folder, changed.current).model_dump()) from changed

    return routes


def _saved(folder: FolderShelf, item: Item) -> Saved:
    """A draft that only the catalog has is not saved, so its arrival is no conflict."""
    is_saved = item.state == "reviewed" or "placed" in folder.record(item.id).done
    text = item.paragraph if is_saved else ""
    return Saved.model_construct(text=text, version=text and text_id(text))
