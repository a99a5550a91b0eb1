"""Any image-text model that transformers loads, behind the same interface as our own."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

import torch
from PIL import Image

from parascribe.captioners import prompted
from parascribe.captioners.base import Case, Describer, ModelInput
from parascribe.captioners.folders import author_of
from parascribe.core import hub
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.hardware import DTYPES, pick_device, pick_precision
from parascribe.core.hub import quiet_transformers
from parascribe.core.streams import batched
from parascribe.generation.options import Changes, DecodingOptions

BATCH = 8
_PROCESSOR_FILES = ["*processor_config.json", "tokenizer_config.json", "chat_template.*"]
# transformers words this in several ways, and does not always raise an ImportError.
_NEEDED_PACKAGE = re.compile(
    r"requires the (\w+) library|requires `(\w+)` to be|Package `(\w+)` is required"
    r"|No module named '(?!transformers)(\w+)|[Mm]issing optional dependencies: (\w+)"
)


class TransformersModel(Describer):
    def __init__(
        self, folder: Path, name: str, device: str = "auto", precision: str = "auto"
    ) -> None:
        from transformers import AutoModelForImageTextToText

        self.device = pick_device(device)
        self.dtype = DTYPES[pick_precision(precision, self.device)]
        try:
            with quiet_transformers():
                self.processor = _processor(folder, name)
                loaded: Any = AutoModelForImageTextToText.from_pretrained(
                    folder,
                    dtype=self.dtype,
                    use_safetensors=True,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
        except ParascribeError:
            raise
        except Exception as error:  # each architecture fails in its own way
            if packages := _needed_packages(error):
                raise ParascribeError(
                    f"{name}: needs a package that is not installed: run pip install {packages}"
                ) from error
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
        understood = prompted.OPTIONS | {"beams"}
        prompt, decoding = prompted.prompt_and_options(options, understood, "a transformers model")
        return self._describe(map(Case.of, pictures), prompt, decoding)

    def _describe(
        self, cases: Iterable[Case], prompt: str | None, options: DecodingOptions
    ) -> Iterator[Description | Failure]:
        # transformers samples from one generator, so only a batch of one is repeatable.
        for batch in batched(cases, 1 if options.method == "sample" else BATCH):
            loaded = [prompted.load_views(case) for case in batch]
            views = [pictures for pictures in loaded if not isinstance(pictures, Failure)]
            texts = iter(self._generate(views, prompt, options) if views else [])
            for case, pictures in zip(batch, loaded, strict=True):
                if isinstance(pictures, Failure):
                    yield pictures
                else:
                    sentences = prompted.whole_sentences(next(texts), options)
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
            lead = " ".join(filter(None, (prompt, options.opening)))
            inputs = self._plain_inputs([pictures[0] for pictures in views], lead)
        settings: dict[str, Any] = {
            "max_new_tokens": prompted.most_tokens(options),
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
        if self.network.config.is_encoder_decoder:
            return list(processor.batch_decode(output, skip_special_tokens=True))
        if chats:
            answers = processor.batch_decode(
                output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
            )
        else:  # by text, since some of these repeat their input with other special tokens
            answers = processor.batch_decode(output, skip_special_tokens=True)
            if "input_ids" in inputs:
                said = processor.decode(inputs["input_ids"][0], skip_special_tokens=True)
                answers = [answer.removeprefix(said) for answer in answers]
        return [options.opening + answer for answer in answers]

    def _plain_inputs(self, images: list[Image.Image], lead: str) -> Any:
        def inputs(text: str) -> Any:
            given = {"text": [text] * len(images)} if text else {}
            return self.processor(images=images, return_tensors="pt", **given)

        # Some processors mark the picture's place in the text, and others expect that of us.
        if (place := getattr(self.network.config, "image_token_id", None)) is None:
            return inputs(lead)
        with suppress(ValueError):  # it may refuse a text without the mark
            if place in self.processor(images=images[:1], text=["a"])["input_ids"][0]:
                return inputs(lead)
        return inputs(self.processor.tokenizer.convert_ids_to_tokens(place) + lead)

    def _chat(self, pictures: int, prompt: str | None, opening: str) -> str:
        content = [
            *[{"type": "image"}] * pictures,
            {"type": "text", "text": prompt or prompted.DEFAULT_PROMPT},
        ]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return f"{text}{'' if text[-1].isspace() else ' '}{opening}" if opening else str(text)


def _processor(folder: Path, name: str) -> Any:
    """Another program, or an interrupted download, may have cached only part of a hub model."""
    if Path(name).is_dir():
        return _read_processor(folder)
    name = hub.split_revision(name)[0]
    # Without its files, a tokeniser would load all the same, and know no words.
    has_words = any(any(folder.glob(file)) for file in ("tokenizer.json", "vocab.*", "*.model"))
    if has_words and not hub.is_known_to_lack(name, folder.name, _PROCESSOR_FILES):
        try:
            return _read_processor(folder)
        except Exception as error:
            if _needed_packages(error):
                raise
    return _read_processor(hub.download(name, folder.name))


def _read_processor(folder: Path) -> Any:
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(processor, "image_processor"):
        raise ValueError("it has no processor for pictures")
    tokenizer = processor.tokenizer
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return processor


def _needed_packages(error: BaseException | None) -> str:
    names: list[str] = []
    while error is not None:
        names += ("".join(found).lower() for found in _NEEDED_PACKAGE.findall(str(error)))
        error = error.__cause__
    return " ".join(dict.fromkeys(names))


def _spellings(phrase: str) -> set[str]:
    return {
        space + form
        for space in ("", " ")
        for form in (phrase, phrase.lower(), phrase.capitalize())
    }
