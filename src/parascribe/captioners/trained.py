"""A model that parascribe trained: its frozen encoder, and its captioner."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path
from typing import TypeVar, Unpack

import numpy as np

from parascribe.captioners.base import Case, Describer, ModelInput, as_picture, input_name
from parascribe.captioners.captioner import seed_of_picture
from parascribe.captioners.draft import Draft
from parascribe.captioners.folders import author_of, find_model, is_ours
from parascribe.captioners.storage import load_captioner
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.hardware import pick_device
from parascribe.core.streams import batched
from parascribe.data.folders import FEATURE_SUFFIXES, suffix_of
from parascribe.data.tokenizer import EOS
from parascribe.generation.drafting import Candidate
from parascribe.generation.options import Changes, DecodingOptions
from parascribe.models.batch import Regions
from parascribe.models.detector import Detected
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.verification.guided import Context
from parascribe.verification.people import sexes_in, unsure_sexes
from parascribe.verification.token_verifier import Claim
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.extract import View, view_pictures
from parascribe.vision.imported import FeatureFile, checked_regions
from parascribe.vision.ocr import TextReader

T = TypeVar("T")
FIRST_BATCH = 4  # for a pretrained decoder, so that its first results come within seconds
MOST_JUDGED = 200  # tokens of a sentence
READING_SIDE = 1024  # of the pixels that OCR gets
Seen = list[np.ndarray] | ParascribeError  # the raw regions of a case's pictures, or why not


@dataclass(frozen=True)
class Encoded:
    """A picture or case after the encoder. `Model`'s steps take it, so that it is encoded once."""

    regions: Sequence[np.ndarray]  # raw, (R, D) for each picture
    patches: Sequence[np.ndarray] = ()  # likewise, for a model with a colour binder

    @classmethod
    def of(cls, views: Sequence[View]) -> "Encoded":
        return cls([v.regions for v in views], [v.patches for v in views if v.patches is not None])


Subject = ModelInput | Case | Encoded


def gather(case: Case, results: Iterator[T | ParascribeError]) -> list[T] | ParascribeError:
    """Take the next of `results` for each of the case's pictures."""
    seen = [next(results) for _ in case.pictures]
    errors = [error for error in seen if isinstance(error, ParascribeError)]
    return errors[0] if errors else [r for r in seen if not isinstance(r, ParascribeError)]


def _patches(cases: Sequence[Encoded]) -> list[np.ndarray]:
    return [np.concatenate(c.patches) for c in cases] if all(c.patches for c in cases) else []


class Model(Describer):
    def __init__(
        self, name: str | Path | None = None, device: str = "auto", precision: str = "auto"
    ) -> None:
        self.folder = find_model(name)
        if not is_ours(self.folder):
            raise UsageError(f"{name}: this needs a model that parascribe trained")
        self.captioner = load_captioner(self.folder).placed(pick_device(device), precision).frozen()
        self.author = author_of(name, self.folder)
        spec = self.captioner.settings.encoder
        self.encoder = PictureEncoder(spec, precision, device) if spec else None
        self.reads_features = spec is None
        self.batch_size = 16 if self.captioner.device.type == "cpu" else 128
        self.reader = TextReader() if self.captioner.settings.network.kind == "pretrained" else None

    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        chosen = self.captioner.settings.decoding.changed(options)
        self.captioner.decoder(chosen)  # here and not in the generator, it refuses at once
        return self._describe(map(Case.of, pictures), chosen)

    def _describe(
        self, cases: Iterable[Case], options: DecodingOptions
    ) -> Iterator[Description | Failure]:
        seen = self._views(cases)
        first = islice(batched(seen, FIRST_BATCH), bool(self.reader))
        for batch in chain(first, batched(seen, self.batch_size)):
            drafts = iter(self._write([v for _, v in batch if isinstance(v, list)], options))
            for case, views in batch:
                if isinstance(views, ParascribeError):
                    yield Failure(case.name, str(views))
                else:
                    yield next(drafts).description(case, self.author)

    def _write(self, cases: Sequence[list[View]], options: DecodingOptions) -> list[Draft]:
        drafts = [Draft(views, options, self.reader) for views in cases]
        # A grey picture has its own options, but guided decoding can keep it in the same batch.
        is_guided = options.verify and self.captioner.token_verifier is not None
        groups = defaultdict[DecodingOptions, list[Draft]](list)
        for draft in drafts:
            if not draft.appearance.no_scene:
                groups[options if is_guided else draft.options].append(draft)
        for own, group in groups.items():
            self._fill(group, own)
        return drafts

    def _fill(self, drafts: Sequence[Draft], options: DecodingOptions) -> None:
        seen = [Encoded.of(draft.views) for draft in drafts]
        inputs = [self.captioner.space.of_pictures(one.regions) for one in seen]
        contexts = [Context(draft.print, draft.appearance.is_grey) for draft in drafts]
        paragraphs = self.captioner.write(inputs, options, contexts, _patches(seen))
        for draft, picture, sentences in zip(drafts, seen, paragraphs, strict=True):
            draft.sentences = sentences
            has_detector = options.cautious and self.captioner.verifier
            if has_detector and any(sexes_in(sentence.text) for sentence in sentences):
                draft.unsure_sexes = unsure_sexes(self._chances(picture))

    def encode(self, picture: Subject) -> Encoded:
        """Raises ParascribeError if the picture is unusable, as the four steps below do."""
        if isinstance(picture, Encoded):
            return picture
        ((_, seen),) = self._views([Case.of(picture)])
        if isinstance(seen, ParascribeError):
            raise seen
        return Encoded.of(seen)

    def draft(
        self, pictures: Iterable[Subject], **options: Unpack[Changes]
    ) -> list[list[Candidate]]:
        """For each picture, the sentences that `describe` chooses from, with their confidences."""
        decoder = self.captioner.verified_decoder(self.captioner.settings.decoding.changed(options))
        drafts = []
        for batch in batched(pictures, self.batch_size):
            seen, seeds = self._detect(batch)
            found = decoder.checker.verify(seen, decoder.draft(seen, seeds))
            drafts += [verified.candidates for verified in found]
        return drafts

    def confidences(self, picture: Subject, sentences: Sequence[str]) -> list[float]:
        """The chance that each sentence is true, whoever wrote it. Words that a small model does
        not know go unchecked: `word_chances` tells which those are."""
        if not sentences:
            return []
        network, verifier = self.captioner.network, self.captioner.token_verifier
        if verifier and isinstance(network, PretrainedDecoder):
            (root,) = network.prefixed(self._regions([picture])[0]).roots
            tokens = [network.tokenizer.encode(text)[:MOST_JUDGED] for text in sentences]
            claims = [Claim(root, (), (*ids, EOS), is_foreign=True) for ids in tokens]
            (verdicts,) = verifier.verdicts(network, [claims])
            return [verifier.confidence(verdict.risks) for verdict in verdicts]
        candidates = list(map(Candidate, sentences))
        (found,) = self.captioner.checker.verify(self._detect([picture])[0], [candidates])
        return [candidate.confidence for candidate in found.candidates]

    def word_chances(self, picture: Subject, words: Iterable[str]) -> list[float | None]:
        """The detector's chance that a paragraph about the picture has each word. None for a
        grammar word, or one that the model does not know."""
        chances = self._chances(picture)
        return [chances.get(word.lower()) for word in words]

    def _chances(self, picture: Subject) -> dict[str, float]:
        tokenizer = self.captioner.tokenizer
        chances = self._detect([picture])[0].logits[0].sigmoid().tolist()
        return {word: chances[i] for word, i in tokenizer.ids.items() if tokenizer.is_content[i]}

    def is_unfamiliar(self, picture: Subject) -> bool:
        """Whether it is unlike the training pictures. If so, `describe` trusts no sentence."""
        return bool(self.captioner.checker.verifier.is_unfamiliar(self._detect([picture])[0]))

    def _detect(self, pictures: Iterable[Subject]) -> tuple[Detected, list[int]]:
        """What the detector makes of the pictures, and the seed of each."""
        checker, seen = self.captioner.checker, list(map(self.encode, pictures))
        regions, seeds = self._regions(seen)
        return checker.detect(regions, _patches(seen)), seeds

    def _regions(self, pictures: Iterable[Subject]) -> tuple[Regions, list[int]]:
        inputs = [self.captioner.space.of_pictures(self.encode(p).regions) for p in pictures]
        return Regions.stack(inputs, self.captioner.device), list(map(seed_of_picture, inputs))

    def look(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Seen]]:
        for case, views in self._views(cases):
            yield case, [view.regions for view in views] if isinstance(views, list) else views

    def _views(self, cases: Iterable[Case]) -> Iterator[tuple[Case, list[View] | ParascribeError]]:
        cases, ahead = tee(cases)
        sources = (source for case in ahead for source in case.pictures)
        views: Iterator[View | ParascribeError] = map(self._imported, sources)
        if self.encoder is not None:
            longest = READING_SIDE if self.reader else 0
            detail = self.captioner.binder is not None
            views = view_pictures(self.encoder, map(as_picture, sources), longest, detail)
        return ((case, gather(case, views)) for case in cases)

    def _imported(self, source: ModelInput) -> View | ParascribeError:
        name = input_name(source)
        try:
            if isinstance(source, np.ndarray):
                regions = checked_regions(source, name)
            elif isinstance(source, FeatureFile):
                regions = source.load()
            elif suffix_of(name) in FEATURE_SUFFIXES:
                regions = FeatureFile(name).load()
            else:
                return ParascribeError(
                    f"{name}: this model reads precomputed features, not pictures"
                )
        except ParascribeError as error:
            return error
        if regions.shape[1] != (width := self.captioner.settings.feature_width):
            return ParascribeError(f"{name}: {regions.shape[1]} wide, but the model reads {width}")
        return View(regions)
