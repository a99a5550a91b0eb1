"""Searching the index, for programs."""

from datetime import date
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.server.answers import Json, jpeg
from parascribe.server.live_index import LiveIndex


class SearchRequest(BaseModel):
    query: str = Field(max_length=MAX_TEXT_CHARACTERS)
    top: int = Field(default=10, ge=1, le=100)
    method: Literal["default", "text", "encoding"] = "default"
    folder: Path | None = Field(default=None, description="A path, as in the hits.")
    since: date | None = None
    until: date | None = None


def search_routes(index: LiveIndex) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/search")
    def search(asked: SearchRequest) -> Response:
        """The indexed pictures that best fit a description."""
        return Json({"query": asked.query, "results": index.search(**vars(asked))})

    @routes.get("/thumbnail")
    def indexed_picture(image: str) -> Response:
        """A small JPEG of a picture in the index."""
        if index.entry(image) is None:
            raise HTTPException(404, "no such picture in the index")
        return jpeg(image, 320)

    return routes
