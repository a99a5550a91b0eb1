"""What this server has, and how far its background work has come."""

import secrets
import time
from collections import Counter
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Body, Response

from parascribe.core.files import digest
from parascribe.server.answers import Json
from parascribe.server.background import Background
from parascribe.server.shelves import readable


def status_routes(work: Background) -> APIRouter:
    routes, run = APIRouter(prefix="/api"), secrets.token_hex(4)
    folder, index, documents = work.folder, work.index, work.documents
    shelves = [shelf for shelf in (folder, documents) if shelf]
    named = folder.folder if folder else documents.path.absolute() if documents else None

    @lru_cache(1)
    def counted(revision: int) -> list[Counter[str]]:
        return [Counter(r.state for r in s.rows()) if s else Counter() for s in (folder, documents)]

    @routes.get("/status")
    def status() -> Response:
        """Which of the optional parts this server has, and what it is busy with."""
        work.last_visit, revision = time.monotonic(), sum(shelf.revision for shelf in shelves)
        pictures, slots = counted(revision)
        undrafted = pictures["empty"] - (len(folder.failures) if folder else 0)
        return Json(
            {
                "search": index is not None,
                "folder": folder is not None,
                "documents": bool(documents and (slots or not folder)),
                "name": readable(named.name) if named else "",
                # Text that a browser keeps for one folder must not go to the next one served.
                "place": digest(str(named))[:12],
                "revision": f"{run}.{revision}.{index.left if index else 0}",
                "pictures": pictures.total(),
                "in_documents": slots.total(),
                "to_index": index.left if index else 0,
                "to_draft": max(0, undrafted) + slots["empty"],
                "seconds_each": work.drafting.seconds_each if work.drafting else 0,
                "is_loading": work.batcher.is_loading,
                "is_scanning": work.is_scanning
                or bool(documents and not documents.is_listed.is_set()),
                "is_paused": work.is_paused,
                "problems": list(work.problems.values()),
                "notes": [note for shelf in shelves for note in shelf.notes],
            }
        )

    @routes.put("/paused")
    def pause(is_paused: Annotated[bool, Body()]) -> bool:
        """Pause or resume indexing and drafting. A picture that is opened is still drafted."""
        work.is_paused = is_paused
        return is_paused

    return routes
