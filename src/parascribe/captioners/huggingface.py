"""Any image-text model that transformers loads, behind the same interface as our own."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import torch
from PIL import Image

from parascribe.captioners.base import Case, Describer, ModelInput, as_picture
from parascribe.captioners.folders import author_of
from parascribe.core.description import Description, Failure, Sentence
from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.hardware import DTYPES, pick_device, pick_precision
from parascribe.core.hub import quiet_transformers
from parascribe.core.streams import batched
from parascribe.data.pictures import load_picture
from parascribe.data.text import count_words, is_finished, split_sentences
from parascribe.generation.options import Changes, DecodingOptions

DEFAULT_PROMPT = "Describe this image in one paragraph."
DEFAULT_TOKENS = 110
LONGEST_SIDE = 1024
BATCH = 8
_UNDERSTOOD = {
    "prompt",
    "words",
    "sentences",
    "method",
    "beams",
    "temperature",
    "seed",
    "forbid",
    "opening",
}


class TransformersModel(Describer):
    def __init__(
        self, folder: Path, name: str, device: str = "auto", precision: str = "auto"
    ) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        self.device = pick_device(device)
        self.dtype = DTYPES[pick_precision(precision, self.device)]
        try:
            with quiet_transformers():
                self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
                loaded: Any = AutoModelForImageTextToText.from_pretrained(
                    folder,
                    dtype=self.dtype,
                    use_safetensors=True,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
            tokenizer = self.processor.tokenizer
            tokenizer.padding_side = "left"
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        except Exception as error:  # each architecture fails in its own way
            raise ParascribeError(
                f"{name}: not an image-text model that transformers can load without running "
                f"its code ({reason(error)})"
            ) from error
        self.author = author_of(name, folder)
        network, report = loaded
        if report["missing_keys"]:  # they would be random
            raise ParascribeError(f"{name}: some of its weights are missing")
        self.network: Any = network.to(self.device).eval()
        if hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False  # 17 views cost 17 times

    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        for name, value in options.items():
            if value is not None and name not in _UNDERSTOOD:
                raise UsageError(f"{name}: applies only to models that parascribe trained")
        prompt = options.pop("prompt", None)
        return self._describe(map(Case.of, pictures), prompt, DecodingOptions().changed(options))

    def _describe(
        self, cases: Iterable[Case], prompt: str | None, options: DecodingOptions
    ) -> Iterator[Description | Failure]:
        # transformers samples from one generator, so only a batch of one is repeatable.
        for batch in batched(cases, 1 if options.method == "sample" else BATCH):
            loaded = [_load(case) for case in batch]
            views = [pictures for pictures in loaded if not isinstance(pictures, Failure)]
            texts = iter(self._generate(views, prompt, options) if views else [])
            for case, pictures in zip(batch, loaded, strict=True):
                if isinstance(pictures, Failure):
                    yield pictures
                else:
                    sentences = whole_sentences(next(texts), options)
                    yield Description(case.name, sentences, case.id, author=self.author)

    @torch.inference_mode()
    def _generate(
        self, views: Sequence[list[Image.Image]], prompt: str | None, options: DecodingOptions
    ) -> list[str]:
        processor, chats = self.processor, bool(getattr(self.processor, "chat_template", None))
        if chats:
            texts = [self._chat(len(pictures), prompt, options.opening) for pictures in views]
            # Where the template writes the start token, the tokeniser must not add a second.
            start = processor.tokenizer.bos_token
            given: dict[str, Any] = (
                {"add_special_tokens": False} if start and texts[0].startswith(start) else {}
            )
            inputs = processor(
                text=texts, images=list(views), padding=True, return_tensors="pt", **given
            )
        else:  # a plain captioner sees one picture, and continues whatever text it is given
            lead = prompt or options.opening
            given = {"text": [lead] * len(views)} if lead else {}
            inputs = processor(
                images=[pictures[0] for pictures in views], return_tensors="pt", **given
            )
        settings: dict[str, Any] = {
            "max_new_tokens": 2 * options.words + 50 * options.sentences + 40
            if options.has_length
            else DEFAULT_TOKENS,
            "min_new_tokens": int(1.4 * options.words) + 12 * options.sentences,
            "num_beams": options.beams if options.method == "beam" else 1,
            "do_sample": options.method == "sample",
            "temperature": options.temperature,
        }
        phrases = filter(None, map(str.strip, options.forbid))  # transformers refuses an empty one
        if spellings := [form for phrase in phrases for form in _spellings(phrase)]:
            settings["bad_words_ids"] = processor.tokenizer(
                spellings, add_special_tokens=False
            ).input_ids
        with (
            quiet_transformers(),
            torch.random.fork_rng([self.device] * (self.device.type == "cuda")),
        ):
            torch.manual_seed(options.seed)
            output = self.network.generate(**inputs.to(self.device, self.dtype), **settings)
        if not chats or self.network.config.is_encoder_decoder:
            return list(processor.batch_decode(output, skip_special_tokens=True))
        answers = processor.batch_decode(
            output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
        return [options.opening + answer for answer in answers]

    def _chat(self, pictures: int, prompt: str | None, opening: str) -> str:
        content = [
            *[{"type": "image"}] * pictures,
            {"type": "text", "text": prompt or DEFAULT_PROMPT},
        ]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return f"{text}{'' if text[-1].isspace() else ' '}{opening}" if opening else str(text)


def whole_sentences(text: str, options: DecodingOptions) -> tuple[Sentence, ...]:
    """The finished, distinct sentences of `text` that avoid what is forbidden, up to the length."""
    sentences = list(dict.fromkeys(split_sentences(text.replace("**", ""))))
    if sentences and not is_finished(sentences[-1]):  # cut off, unless it is a bare caption
        sentences = sentences[:-1] or [sentences[0].rstrip(",;:") + "."]
    kept: list[str] = []
    for sentence in sentences:
        if not options.forbids(sentence):
            kept.append(sentence[0].upper() + sentence[1:])
        if 0 < options.sentences <= len(kept) or 0 < options.words <= count_words(" ".join(kept)):
            break
    return tuple(map(Sentence, kept))


def _load(case: Case) -> list[Image.Image] | Failure:
    try:
        return [load_picture(as_picture(source), longest=LONGEST_SIDE) for source in case.pictures]
    except ParascribeError as error:
        return Failure(case.name, str(error))


def _spellings(phrase: str) -> set[str]:
    return {
        space + form
        for space in ("", " ")
        for form in (phrase, phrase.lower(), phrase.capitalize())
    }
