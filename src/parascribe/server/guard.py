"""Who may ask, and for how much."""

import asyncio
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from parascribe.core.network import is_loopback

MAX_UPLOAD_BYTES = 50_000_000
MAX_WAITING = 64  # uploads in progress or in the queue
UPLOAD_PAUSE_SECONDS = 30
_TOO_LARGE = f"the upload is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB"
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token, self.waiting = app, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        uploads, received = scope["method"] in ("POST", "PUT"), 0
        if refusal := self._refusal(Headers(scope=scope), scope["path"], uploads):
            retry = {"retry-after": "1"} if refusal[0] == 503 else None
            return await JSONResponse({"detail": refusal[1]}, refusal[0], retry)(
                scope, receive, send
            )

        async def capped() -> Message:
            nonlocal received
            try:
                message = await asyncio.wait_for(
                    receive(), UPLOAD_PAUSE_SECONDS if uploads else None
                )
            except TimeoutError as error:
                raise HTTPException(408, "the upload stalled") from error
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                MutableHeaders(scope=message).setdefault("cache-control", "no-store")
            await send(message)

        self.waiting += uploads
        try:
            await self.app(scope, capped, with_headers)
        finally:
            self.waiting -= uploads

    def _refusal(self, headers: Headers, path: str, uploads: bool) -> tuple[int, str] | None:
        host, length = headers.get("host", ""), headers.get("content-length", "")
        try:
            name, origin = (
                urlsplit(f"//{host}").hostname,
                urlsplit(headers.get("origin", f"//{host}")),
            )
        except ValueError:
            return 400, "the Host or Origin header is malformed"
        # Without a token, another name for this address is how a hostile page would get in.
        if not self.token and not is_loopback(name or ""):
            return 400, "this server answers only to localhost"
        # No other site has the token, and a proxy in front may well have rewritten the Host.
        if not self.token and (
            origin.netloc != host
            or (path.startswith("/api/") and headers.get("sec-fetch-site") == "cross-site")
        ):
            return 403, "requests from other sites are refused; behind a proxy, serve with a token"
        offered = headers.get("authorization", "").encode("latin-1")
        if (
            self.token
            and path.startswith("/api/")
            and not secrets.compare_digest(offered, f"Bearer {self.token}".encode())
        ):
            problem = "the token is wrong" if offered else "the token is missing"
            return 401, f"{problem}; send it as 'Authorization: Bearer TOKEN'"
        if length.isdecimal() and int(length) > MAX_UPLOAD_BYTES:
            return 413, _TOO_LARGE
        if uploads and self.waiting >= MAX_WAITING:
            return 503, f"{MAX_WAITING} requests are waiting already; try again shortly"
        return None
