"""Browsing and editing a shelf: the routes that the page uses."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Response
from starlette.concurrency import run_in_threadpool

from parascribe.core.files import digest
from parascribe.server.answers import Json, download, jpeg
from parascribe.server.batcher import Batcher
from parascribe.server.describe_api import Described, Size, Wishes, described
from parascribe.server.shelves import ExportFormat, Filter, Item, NotFound, Revision, Shelf


class _WishesFor(Wishes):
    id: str


def shelf_routes(name: str, shelf: Shelf, batcher: Batcher) -> APIRouter:
    def wait_for_ids() -> None:
        """A save that has waited for a restart must not be told that there is no such picture."""
        if not shelf.is_listed.wait(5):
            raise HTTPException(503, "the server is still reading the folder")

    routes = APIRouter(prefix=f"/api/{name}", dependencies=[Depends(wait_for_ids)])

    @routes.post("/list")
    def listing(wanted: Filter) -> Response:
        """The `ids` that pass a filter or fit a query, the `weak` hits, and `counts` by state."""
        found = shelf.listing(wanted)
        mark = digest(found.ids)[:16]
        return Json(vars(found) | {"mark": mark} | ({"ids": None} if mark == wanted.known else {}))

    @routes.get("/folders", response_model=list[str])
    def folders() -> Response:
        """The folders to filter by."""
        return Json(shelf.folders())

    @routes.post("/items", response_model=list[Item])
    def items(ids: Annotated[list[str], Body(max_length=500)]) -> Response:
        """Those of these pictures that exist, as they were last seen."""
        found = []
        for id in ids:
            with suppress(NotFound):
                found.append(shelf.glance(id))
        return Json(found)

    @routes.get("/item", response_model=Item)
    def read(id: str) -> Response:
        """A picture's text as it is now, and its version."""
        return Json(shelf.read(id))

    @routes.put("/item", response_model=Item)
    def save(id: str, revision: Revision) -> Response:
        """Save a picture's text as a person's, unless someone else has changed it meanwhile."""
        return Json(shelf.save(id, revision))

    @routes.post("/undo", response_model=Item)
    def undo(id: str, version: str) -> Response:
        """Take back the save that made this version."""
        return Json(shelf.undo(id, version))

    @routes.get("/picture")
    def picture(id: str, size: Size = 400, look: str = "") -> Response:
        """A picture as an upright sRGB JPEG. With its item's `look`, a browser may keep it."""
        return jpeg(shelf.picture(id), size, is_lasting=bool(look))

    @routes.post("/draft", response_model=Described)
    async def draft(wishes: Annotated[_WishesFor, Query()]) -> dict[str, Any]:
        """The model's paragraph for a picture. Nothing is saved."""
        return await described(batcher, await run_in_threadpool(shelf.picture, wishes.id), wishes)

    @routes.post("/export")
    def export(ids: list[str], format: ExportFormat = "csv") -> Response:
        """The saved texts of these pictures, as `describe` or `alt` would write them."""
        return download(shelf.export(ids, format), format)

    return routes
