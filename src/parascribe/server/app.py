"""The page and the API as one application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from parascribe import __version__
from parascribe.server.answers import Json, answer_errors
from parascribe.server.background import Background
from parascribe.server.describe_api import describing_routes
from parascribe.server.docs_page import docs_page
from parascribe.server.folder_api import folder_routes
from parascribe.server.gallery import Gallery
from parascribe.server.guard import Guard
from parascribe.server.search_api import search_routes
from parascribe.server.shelf_api import shelf_routes
from parascribe.server.status_api import status_routes

_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _PageFiles(StaticFiles):
    """Not by the system's table of types: Windows may call a script text/plain."""

    def file_response(self, full_path: Any, *more: Any, **named: Any) -> Response:
        response = super().file_response(full_path, *more, **named)
        if kind := _PAGE_TYPES.get(Path(full_path).suffix):
            response.headers["content-type"] = f"{kind}; charset=utf-8"
        return response


def create_app(work: Background, token: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with work.running():
            yield

    app = FastAPI(
        title="parascribe",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        default_response_class=Json,
    )
    answer_errors(app)
    batcher, folder, index = work.batcher, work.folder, work.index
    routers = [describing_routes(batcher), status_routes(work)]
    if index:
        routers += [
            search_routes(index),
            shelf_routes("collection", Gallery(folder, index), batcher),
        ]
    if folder:
        routers.append(folder_routes(folder, batcher))
    if work.documents:
        routers.append(shelf_routes("documents", work.documents, batcher))
    for router in routers:  # the guard checks the token, and this only tells openapi.json
        app.include_router(
            router, dependencies=[Depends(HTTPBearer(auto_error=False))] * bool(token)
        )

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(docs_page(app.openapi(), bool(token)))

    app.mount("/", _PageFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_middleware(Guard, token=token)
    return app
