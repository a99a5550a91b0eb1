"""A model on an OpenAI-compatible server, such as Ollama or llama.cpp."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any, Unpack

from PIL import Image

from parascribe.captioners import prompted
from parascribe.captioners.api_client import ApiClient, RequestFailed, whole_number
from parascribe.captioners.base import Case, Describer, ModelInput
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.core.streams import in_background
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import is_finished
from parascribe.data.thumbnails import as_jpeg
from parascribe.generation.options import Changes, DecodingOptions

REQUESTS_VARIABLE = "PARASCRIBE_API_REQUESTS"
THINKING_TOKENS = 1000  # some models reason first, and that counts against the limit
MOST_FAILURES_IN_A_ROW = 10
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)


class RemoteModel(Describer):
    """`url` is like http://localhost:11434/v1#llava:7b. A server of one model needs no name."""

    def __init__(self, url: str) -> None:
        self.client = ApiClient(url)
        self.in_flight = whole_number(REQUESTS_VARIABLE, default=3, most=64)
        self.name = self.client.model or self._only_model()
        # llama.cpp names a model by its file's path, which is no one else's business.
        path = PureWindowsPath(self.name)
        short = path.name if path.root or path.suffix == ".gguf" else self.name
        self.author = f"{self.client.quoted(short)} (server)"

    def _only_model(self) -> str:
        listing = self.client.ask("models")
        try:
            names = [str(model["id"]) for model in listing["data"] or []]
        except (LookupError, TypeError):
            names = []
        if len(names) != 1:
            served = self.client.quoted(some_of(names, 8)) or "no model that it lists"
            raise UsageError(f"{self.client}: serves {served}; name one as {self.client}#NAME")
        return names[0]

    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        prompt, decoding = prompted.prompt_and_options(
            options, prompted.OPTIONS, "a server's model"
        )
        if decoding.method == "beam":
            raise UsageError("method: a server's model has no beam search")
        return self._describe(map(Case.of, pictures), _instruction(prompt, decoding), decoding)

    def _describe(
        self, cases: Iterable[Case], instruction: str, options: DecodingOptions
    ) -> Iterator[Description | Failure]:
        def one(case: Case) -> tuple[Case, str | Failure | RequestFailed]:
            if isinstance(views := prompted.load_views(case), Failure):
                return case, views
            try:
                return case, self._draft(views, instruction, options)
            except RequestFailed as error:
                return case, RequestFailed(str(error))  # without the frames that hold the pixels

        failures = 0
        for case, text in in_background(one, cases, self.in_flight, self.in_flight):
            if isinstance(text, Failure):
                yield text
            elif isinstance(text, RequestFailed):
                if (failures := failures + 1) == MOST_FAILURES_IN_A_ROW:  # it is not the pictures
                    raise ParascribeError(f"{text}; stopped after {failures} failures in a row")
                yield Failure(case.name, f"{case.name}: {text}")
            else:
                failures, sentences = 0, prompted.whole_sentences(text, options)
                yield Description(case.name, sentences, case.id, author=self.author)

    def _draft(self, views: list[Image.Image], instruction: str, options: DecodingOptions) -> str:
        content = [*map(_image_part, views), {"type": "text", "text": instruction}]
        messages: list[dict[str, Any]] = [{"role": "user", "content": content}]
        if opening := options.opening.strip():
            messages.append({"role": "assistant", "content": opening})
        request = {
            "model": self.name,
            "messages": messages,
            "max_tokens": prompted.most_tokens(options) + THINKING_TOKENS,
            "temperature": options.temperature if options.method == "sample" else 0,
            "seed": options.seed,
        }
        text = self.client.without_key(_text_of(self.client.ask("chat/completions", request)))
        if not text.strip():
            raise RequestFailed(f"{self.client}: its answer has no text")
        text = text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()
        # Some servers go on from the opening, some repeat it first, and some ignore it.
        if text.lstrip().startswith(opening):
            return text
        if is_finished(opening) or text[0].isalnum():
            if text[0].isupper() and not is_finished(opening):
                raise RequestFailed(f"{self.client}: its answer does not go on from the opening")
            return f"{opening} {text}"
        return opening + text


def _instruction(prompt: str | None, options: DecodingOptions) -> str:
    """The protocol has no settings for these, so they are asked for, and the answer is trimmed."""
    parts = [prompt or prompted.DEFAULT_PROMPT]
    if options.words:
        parts.append(f"Write at least {options.words} words.")
    if options.sentences:
        parts.append(f"Write {options.sentences} sentence{'s' * (options.sentences > 1)}.")
    if phrases := [phrase for phrase in options.forbid if phrase.strip()]:
        parts.append(f"Never use these words: {', '.join(phrases)}.")
    if options.opening.strip():
        parts.append(f"Begin with exactly these words: {options.opening}")
    return " ".join(parts)


def _image_part(image: Image.Image) -> dict[str, Any]:
    packed = base64.b64encode(as_jpeg(image, quality=90)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{packed}"}}


def _text_of(answer: Any) -> str:
    """What the model wrote, less its reasoning and any headings; nothing if the layout is wrong."""
    with suppress(LookupError, TypeError, AttributeError):
        content = answer["choices"][0]["message"]["content"]
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        return _HEADING.sub("", content.rpartition("</think>")[2].partition("<think>")[0])
    return ""
