"""The trained parts of a model: everything between a picture's regions and its paragraph."""

import zlib
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import nn

from parascribe.core.description import Sentence
from parascribe.core.errors import UsageError
from parascribe.core.hardware import release_memory
from parascribe.data.vocabulary import Vocabulary
from parascribe.generation.options import DecodingOptions
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.models.batch import Regions
from parascribe.models.detector import Grounding
from parascribe.models.interface import ParagraphModel
from parascribe.models.layers import Linear
from parascribe.models.length import LengthModel, Unit
from parascribe.models.meg import MEG
from parascribe.models.pag import PaG
from parascribe.models.paracnn import ParaCNN
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.models.settings import NetworkSettings, Settings, Shape
from parascribe.verification.checker import Checker
from parascribe.verification.confidence import ConfidenceModel
from parascribe.verification.discourse import DiscourseStats
from parascribe.verification.drafting import VerifiedDecoder
from parascribe.verification.verifier import Verifier
from parascribe.vision.space import RegionSpace
from parascribe.vision.spec import EncoderSpec

PICTURES_BETWEEN_RELEASES = 64


class CaptionerSettings(Settings):
    recipe: str
    encoder: EncoderSpec | None  # None: it reads precomputed features
    feature_width: int = Field(gt=0)
    styles: tuple[str, ...] = ("main",)
    network: NetworkSettings
    has_meg: bool = False
    length_unit: Unit | None = None
    length_width: int = Field(default=128, gt=0)
    ood_prompts: int | None = Field(default=None, ge=0)  # None: it has no verifier
    has_confidence_model: bool = False
    decoding: DecodingOptions


class Captioner(nn.Module):
    def __init__(
        self, settings: CaptionerSettings, vocabulary: Vocabulary, centre: np.ndarray | None
    ):
        super().__init__()
        self.settings, self.vocabulary, self._since_release = settings, vocabulary, 0
        self._decoder: tuple[object, Decoder] | None = None
        styles = len(settings.styles)
        self.space = RegionSpace(centre, styles)
        features = settings.feature_width + styles * (styles > 1)
        self.shape = Shape(features=features, vocabulary=len(vocabulary))
        self.network = self.new_network()
        self.meg = MEG(settings.network, self.shape) if settings.has_meg else None
        unit = settings.length_unit
        self.length = LengthModel(features, unit, settings.length_width) if unit else None
        self.verifier, self.discourse, self.adapter = None, None, None
        self.confidence_model = (
            ConfidenceModel(len(vocabulary)) if settings.has_confidence_model else None
        )
        if settings.ood_prompts is not None:
            sizes = self.shape, settings.feature_width, settings.ood_prompts
            self.verifier = Verifier(*sizes, settings.network.grounded)
            self.discourse = DiscourseStats(len(vocabulary))
            self.adapter = RetrievalAdapter(settings.feature_width)  # for search

    def new_network(self) -> ParagraphModel:
        kind = {"pag": PaG, "paracnn": ParaCNN}[self.settings.network.kind]
        return kind(self.settings.network, self.shape)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def grounding(self) -> Grounding | None:
        return self.network.grounding if isinstance(self.network, PaG) else None

    @property
    def checker(self) -> Checker | None:
        if self.verifier is None:
            return None
        detector = self.verifier.detector or self.grounding
        assert detector is not None and self.discourse is not None
        return Checker(detector, self.verifier, self.discourse, self.confidence_model)

    def frozen(self) -> Self:
        """Ready to write, and never to be trained or moved again."""
        for layer in self.modules():
            if isinstance(layer, Linear) and self.device.type == "cpu":
                layer.freeze()
        return self

    def decoder(self, options: DecodingOptions) -> Decoder:
        """The last one is kept, since a run asks for the same one batch after batch."""
        if self._decoder is None or self._decoder[0] != (options, self.device):
            self._decoder = (options, self.device), Decoder(self.network, self.vocabulary, options)
        return self._decoder[1]

    @torch.no_grad()
    def lengths(
        self, regions: Regions, options: DecodingOptions, seeds: Sequence[int]
    ) -> list[Length]:
        if options.words:
            return [Length(options.words, "words")] * len(regions)
        if options.sentences:
            return [Length(options.sentences, "sentences")] * len(regions)
        if self.length is None:
            raise UsageError("this model predicts no length: give words or sentences")
        noise = None
        if options.sample_length:
            draws = [np.random.default_rng([seed, options.seed]).normal() for seed in seeds]
            noise = torch.tensor(draws, device=self.device)
        low, high = 1, options.max_sentences * options.max_sentence_tokens
        if self.length.unit == "sentences":
            low, high = options.min_sentences, options.max_sentences
        amounts = self.length.predict(regions, noise)
        return [Length(min(max(amount, low), high), self.length.unit) for amount in amounts]

    def write(
        self, inputs: Sequence[np.ndarray], options: DecodingOptions
    ) -> list[tuple[Sentence, ...]]:
        """A paragraph for each of `inputs`, which are regions in `self.space`."""
        self._since_release += len(inputs)
        if self._since_release >= PICTURES_BETWEEN_RELEASES:
            self._since_release = 0
            release_memory()
        regions, decoder = Regions.stack(inputs, self.device), self.decoder(options)
        seeds = [zlib.crc32(array.tobytes()) for array in inputs]
        lengths = self.lengths(regions, decoder.options, seeds)
        if (checker := self.checker) is not None and decoder.options.verify:
            return VerifiedDecoder(decoder, checker).write(regions, lengths, seeds)
        return [
            tuple(map(Sentence, decoder.texts(paragraph)))
            for paragraph in decoder.write(regions, lengths, seeds)
        ]
