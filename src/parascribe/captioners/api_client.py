"""Asking an OpenAI-compatible server: timeouts, retries, and a key that goes nowhere else."""

import json
import os
import random
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
from urllib3.exceptions import HTTPError, InvalidHeader, ReadTimeoutError
from urllib3.util import Retry

from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.network import is_loopback

KEY_VARIABLE = "PARASCRIBE_API_KEY"  # not OpenAI's, which would then go to any server
TIMEOUT_VARIABLE = "PARASCRIBE_API_TIMEOUT"
ATTEMPTS = 5
CONNECT_SECONDS = 10
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
MAX_ANSWER_BYTES = 4_000_000
_BUSY = (408, 429, 502, 503, 504)
_ABOUT_THE_REQUEST = (400, 413, 415, 422, 500)


class RequestFailed(ParascribeError):
    """This request came to nothing, but another may do. Any other error is the whole server's."""


class ApiClient:
    def __init__(self, url: str) -> None:
        """`url` is the API's base, then perhaps "#" and a model's name."""
        try:  # these messages leave the URL out, since it may hold a secret
            parts = urlsplit(url)
            if not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError("the model's URL has no usable host and port") from None
        if "@" in parts.netloc or parts.query:
            raise UsageError(
                f"the model's URL can have no password or query; put a key in {KEY_VARIABLE}"
            )
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._origin = f"{parts.scheme}://{parts.netloc.lower()}"
        self._base, self._is_local = self._origin + path, is_loopback(parts.hostname)
        self.model = unquote(parts.fragment)
        self.timeout = whole_number(TIMEOUT_VARIABLE, default=300, most=86_400)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise UsageError(f"{KEY_VARIABLE}: has a character that a header cannot hold")

    def __str__(self) -> str:
        return self.without_key(self._base)

    def without_key(self, text: str) -> str:
        """A server may repeat what it was sent. Short keys are placeholders, such as "none"."""
        if len(self._key) >= 8:
            return text.replace(self._key, "[key]")
        return re.sub(rf"(?<=Bearer ){re.escape(self._key)}", "[key]", text) if self._key else text

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The JSON answer to a GET, or to a POST of `body`."""
        url, timeouts = f"{self._base}/{path}", 0
        for attempt in range(1, ATTEMPTS + 1):
            wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.5)
            try:
                response, content = self._send(url, body)
            except (requests.ReadTimeout, ReadTimeoutError, TimeoutError):
                failure: ParascribeError = RequestFailed(
                    f"{self}: no answer in {self.timeout} seconds; {TIMEOUT_VARIABLE} allows more"
                )
                if (timeouts := timeouts + 1) == 2:
                    break
            except (OSError, HTTPError, ValueError) as error:  # the errors of requests are OSErrors
                failure = ParascribeError(f"{self}: cannot be reached ({self._cause(error)})")
                if isinstance(error, requests.exceptions.SSLError):
                    break
            else:
                status = response.status_code
                if status == 200:
                    return self._parsed(content)
                target = urljoin(url, response.headers.get("location", ""))
                if status in (307, 308) and target.startswith(self._origin + "/"):
                    url, failure = target, ParascribeError(f"{self}: redirects in a circle")
                    continue
                failure = self._refusal(status, content)
                with suppress(InvalidHeader):
                    wait = max(
                        wait, Retry().parse_retry_after(response.headers.get("retry-after", ""))
                    )
                if (status < 500 and status not in _BUSY) or wait > LONGEST_WAIT_SECONDS:
                    break
            if attempt < ATTEMPTS:
                time.sleep(wait)
        raise failure  # with no cause, which would hold the request and its key

    def _send(self, url: str, body: dict[str, Any] | None) -> tuple[requests.Response, bytes]:
        deadline, content = time.monotonic() + self.timeout, b""
        with requests.Session() as session:
            session.trust_env = not self._is_local  # a proxy would take pictures off this machine
            # It would read a redirect's whole body, even one that it is not to follow.
            session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
            with session.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                auth=self._authorise,
                timeout=(CONNECT_SECONDS, self.timeout),
                allow_redirects=False,
                stream=True,
            ) as response:
                while part := response.raw.read1(1 << 16, decode_content=True):
                    if len(content := content + part) > MAX_ANSWER_BYTES:
                        raise RequestFailed(f"{self}: its answer is far too long")
                    if time.monotonic() > deadline:
                        raise TimeoutError
        return response, content

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, which also keeps requests from sending a password out of .netrc."""
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _parsed(self, content: bytes) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(content)
        raise ParascribeError(f"{self}: does not answer in JSON; is this the API's address?")

    def _refusal(self, status: int, content: bytes) -> ParascribeError:
        if status in (401, 403):  # what the server says may quote part of the key
            advice = "refuses the key in" if self._key else "needs a key, in"
            return ParascribeError(f"{self}: {advice} {KEY_VARIABLE} (HTTP {status})")
        if 300 <= status < 400:
            return ParascribeError(f"{self}: redirects elsewhere, and nothing is sent there")
        said: Any = ""
        with suppress(ValueError, RecursionError):
            said = json.loads(content)
        for field in ("error", "message", "detail"):  # each server has its own layout
            said = said.get(field, said) if isinstance(said, dict) else said
        kind = RequestFailed if status in _ABOUT_THE_REQUEST else ParascribeError
        return kind(f"{self}: HTTP {status} {self.quoted(str(said))}".strip())

    def _cause(self, error: BaseException) -> str:
        while (earlier := error.__cause__ or error.__context__) is not None:
            error = earlier
        return self.quoted(reason(error))

    def quoted(self, text: str) -> str:
        """A server's words, fit for one line of a terminal."""
        return "".join(filter(str.isprintable, " ".join(self.without_key(text).split())))[:200]


def whole_number(variable: str, default: int, most: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise UsageError(f"{variable}: must be a whole number from 1 to {most:,}")
    return int(text)
