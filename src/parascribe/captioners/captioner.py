"""The trained parts of a model: everything between a picture's regions and its paragraph."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import nn

from parascribe.core.description import Sentence
from parascribe.core.errors import UsageError
from parascribe.core.hardware import release_memory
from parascribe.core.plugins import plugin_class
from parascribe.data.subwords import Subwords
from parascribe.data.tokenizer import Tokenizer
from parascribe.generation.options import PARAPHRASE, DecodingOptions
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.models.batch import Regions
from parascribe.models.detector import Grounding
from parascribe.models.interface import ParagraphModel
from parascribe.models.layers import Linear
from parascribe.models.length import LengthModel, Unit
from parascribe.models.meg import MEG
from parascribe.models.pag import PaG
from parascribe.models.paracnn import ParaCNN
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.models.settings import NetworkSettings, Settings, Shape
from parascribe.verification.checker import Checker
from parascribe.verification.colours import ColourBinder
from parascribe.verification.confidence import ConfidenceModel
from parascribe.verification.decoder import VerifiedDecoder
from parascribe.verification.discourse import DiscourseStats
from parascribe.verification.guided import Context, GuidedDecoder
from parascribe.verification.people import without_sexes
from parascribe.verification.selector import Selector
from parascribe.verification.sexes import unsure_sexes
from parascribe.verification.token_verifier import TokenVerifier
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
    usual_length: int | None = Field(default=None, gt=0)  # in that unit, in place of a network
    length_width: int = Field(default=128, gt=0)
    ood_prompts: int | None = Field(default=None, ge=0)  # None: it has no verifier
    has_confidence_model: bool = False
    colours: int = Field(default=0, ge=0)  # that its colour binder knows; 0: it has none
    paraphrase: tuple[float, float] = PARAPHRASE
    has_token_verifier: bool = False
    decoding: DecodingOptions


class Captioner(nn.Module):
    def __init__(
        self, settings: CaptionerSettings, tokenizer: Tokenizer, centre: np.ndarray | None
    ):
        super().__init__()
        self.settings, self.tokenizer, self._since_release = settings, tokenizer, 0
        self._decoders: dict[tuple[DecodingOptions, torch.device], VerifiedDecoder] = {}
        styles = len(settings.styles)
        self.space = RegionSpace(centre, styles)
        features = settings.feature_width + styles * (styles > 1)
        self.shape = Shape(features=features, vocabulary=len(tokenizer))
        self.network = self.new_network()
        self.meg = MEG(settings.network, self.shape) if settings.has_meg else None
        unit = None if settings.usual_length else settings.length_unit
        self.length = LengthModel(features, unit, settings.length_width) if unit else None
        self.verifier, self.discourse, self.adapter = None, None, None
        self.confidence_model, self.binder = None, None
        if settings.has_confidence_model:
            self.confidence_model = ConfidenceModel(len(tokenizer), bool(settings.colours))
        if settings.colours:
            self.binder = ColourBinder(self.shape, settings.feature_width, settings.colours)
        self.token_verifier = None
        if isinstance(self.network, PretrainedDecoder) and settings.has_token_verifier:
            self.token_verifier = TokenVerifier(
                (len(self.network.taps) + 1) * self.network.config.width
            )
        if settings.ood_prompts is not None:
            sizes = self.shape, settings.feature_width, settings.ood_prompts
            self.verifier = Verifier(*sizes, settings.network.grounded)
            self.discourse = DiscourseStats(len(tokenizer))
            self.adapter = RetrievalAdapter(settings.feature_width)  # for search

    def new_network(self) -> ParagraphModel:
        if isinstance(self.tokenizer, Subwords):
            return PretrainedDecoder(self.tokenizer, self.settings.network.rank)
        name = self.settings.network.kind
        kind = {"pag": PaG, "paracnn": ParaCNN}.get(name) or plugin_class(name, ParagraphModel)
        return kind(self.settings.network, self.shape)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def grounding(self) -> Grounding | None:
        return self.network.grounding if isinstance(self.network, PaG) else None

    @property
    def checker(self) -> Checker:
        if self.verifier is None:
            raise UsageError("this model has no verifier, so it gives no confidences")
        detector = self.verifier.detector or self.grounding
        assert detector is not None
        parts = detector, self.verifier, self.confidence_model, self.binder
        return Checker(self.network, self.tokenizer, *parts)

    def placed(self, device: torch.device, precision: str) -> Self:
        """On `device`. Only a pretrained decoder's frozen weights have a choice of precision."""
        if isinstance(self.network, PretrainedDecoder):
            self.network.precision = precision
        return self.to(device)

    def frozen(self) -> Self:
        """Ready to write, and never to be trained or moved again."""
        for layer in self.modules():
            if isinstance(layer, Linear) and self.device.type == "cpu":
                layer.freeze()
        return self

    def decoder(self, options: DecodingOptions) -> Decoder:
        return Decoder(self.network, self.tokenizer, options)

    def verified_decoder(self, options: DecodingOptions) -> VerifiedDecoder:
        """The last two are kept: a run asks for the same ones, grey and colour, again and again."""
        if (decoder := self._decoders.get((options, self.device))) is None:
            checker = self.checker
            assert self.discourse is not None
            is_colour = checker.verifier.is_colour.cpu().numpy()
            selector = Selector(self.tokenizer, self.discourse, is_colour, self.settings.paraphrase)
            decoder = VerifiedDecoder(self.decoder(options), checker, selector)
            self._decoders = dict([*self._decoders.items()][-1:]) | {
                (options, self.device): decoder
            }
        return decoder

    @torch.no_grad()
    def lengths(
        self, regions: Regions, options: DecodingOptions, seeds: Sequence[int]
    ) -> list[Length]:
        if options.words:
            return [Length(options.words, "words")] * len(regions)
        if options.sentences:
            return [Length(options.sentences, "sentences")] * len(regions)
        if self.network.ends_paragraphs:
            return [Length(options.max_sentences, "sentences")] * len(regions)
        if (unit := self.settings.length_unit) is None:
            raise UsageError("this model predicts no length: give words or sentences")
        noise = None
        if options.sample_length:
            draws = [np.random.default_rng([seed, options.seed]).normal() for seed in seeds]
            noise = torch.tensor(draws, device=self.device)
        low, high = 1, options.max_sentences * options.max_sentence_tokens
        if unit == "sentences":
            low, high = options.min_sentences, options.max_sentences
        usual = [self.settings.usual_length or 1] * len(regions)
        amounts = usual if self.length is None else self.length.predict(regions, noise)
        return [Length(min(max(amount, low), high), unit) for amount in amounts]

    def write(
        self,
        inputs: Sequence[np.ndarray],
        options: DecodingOptions,
        contexts: Sequence[Context] = (),
        patches: Sequence[np.ndarray] = (),
    ) -> list[tuple[Sentence, ...]]:
        """A paragraph for each of `inputs`, which are regions in `self.space`. A model with a
        colour binder is truer if it is given their `patches` too."""
        self._since_release += len(inputs)
        if self._since_release >= PICTURES_BETWEEN_RELEASES:
            self._since_release = 0
            release_memory()
        regions, seeds = Regions.stack(inputs, self.device), list(map(seed_of_picture, inputs))
        network, verifier = self.network, self.token_verifier
        if verifier is None or not isinstance(network, PretrainedDecoder):
            return self._write(regions, options, seeds, patches)
        regions = prefixed = network.prefixed(regions)
        if options.verify:
            guided = GuidedDecoder(network, verifier, options)
            paragraphs = guided.write(regions, seeds, contexts or [Context()] * len(inputs))
        else:
            paragraphs = self._write(regions, options, seeds)
        if not options.cautious:
            return paragraphs
        texts = [" ".join(sentence.text for sentence in own) for own in paragraphs]
        unsure = unsure_sexes(network, verifier, prefixed.roots, texts)
        return list(map(partial(without_sexes, given=options.opening), paragraphs, unsure))

    def _write(
        self,
        regions: Regions,
        options: DecodingOptions,
        seeds: Sequence[int],
        patches: Sequence[np.ndarray] = (),
    ) -> list[tuple[Sentence, ...]]:
        lengths = self.lengths(regions, options, seeds)
        if self.verifier is not None and options.verify:
            decoder = self.verified_decoder(options)
            return decoder.write(decoder.checker.detect(regions, patches), lengths, seeds)
        plain = self.decoder(options)
        return [
            tuple(Sentence(plain.text(ids, not place)) for place, ids in enumerate(paragraph))
            for paragraph in plain.write(regions, lengths, seeds)
        ]


def seed_of_picture(regions: np.ndarray) -> int:
    return zlib.crc32(regions.tobytes())
