"""The page and the API as one application."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from parascribe import __version__
from parascribe.data.thumbnails import page
from parascribe.server.answers import Json, answer_errors
from parascribe.server.api import describing_routes
from parascribe.server.background import Background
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
        docs_url=None,  # FastAPI's own docs page loads its scripts from the network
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
        return HTMLResponse(_docs_page(app.openapi(), bool(token)))

    app.mount("/", _PageFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_middleware(Guard, token=token)
    return app


def _docs_page(schema: dict[str, Any], has_token: bool) -> str:
    parts = ['<p>The same, for programs: <a href="openapi.json">openapi.json</a></p>']
    parts += ["<p>Every request needs <code>Authorization: Bearer TOKEN</code>.</p>"] * has_token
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
