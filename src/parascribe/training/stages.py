"""Turning each stage of a recipe into a job for the loop."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner, CaptionerSettings
from parascribe.core.distributed import Distributed
from parascribe.core.streams import batched
from parascribe.data.tokenizer import Tokens
from parascribe.metrics.health import health
from parascribe.metrics.scorer import Scorer
from parascribe.models.batch import Regions
from parascribe.models.pag import PaG
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.training.colours import ColourNaming, with_pictures
from parascribe.training.confidence import fit_confidence_model, usable_verdicts
from parascribe.training.corpus import Corpus
from parascribe.training.corrections import Correction
from parascribe.training.detection import Detection
from parascribe.training.inherit import inherit, start_from_word_vectors
from parascribe.training.loop import Job, seed_of, validation_batch
from parascribe.training.objectives import (
    CodeDistance,
    CrossEntropy,
    LengthError,
    MatchedAutoencoding,
    Objective,
)
from parascribe.training.retrieval_adapter import fit_adapter
from parascribe.training.reward import Reward
from parascribe.training.scst import SelfCritical
from parascribe.training.sentence_codes import CodePrediction, SubwordAutoencoding
from parascribe.training.settings import StageName
from parascribe.training.sources import Sample
from parascribe.training.token_verification import TokenVerification, VerifiedWorth
from parascribe.training.twin import Twin
from parascribe.training.verification import Verification
from parascribe.verification.token_verifier import TokenVerifier


class Stages:
    def __init__(self, corpus: Corpus, dist: Distributed) -> None:
        self.corpus, self.dist, self.recipe = corpus, dist, corpus.recipe
        has_verdicts = self.recipe.verifier.verdicts and not self.recipe.is_pretrained
        self.verdicts = usable_verdicts(corpus) if has_verdicts else None
        self.captioner = self._new_captioner().placed(dist.device, self.recipe.precision).eval()
        self.objectives: dict[StageName, Objective] = {}

    def job(self, name: StageName) -> Job:
        """Call in order: each stage starts from what the earlier ones left in `self.captioner`."""
        torch.manual_seed(seed_of(self.recipe.seed, name))
        settings = getattr(self.recipe, name)
        examples = self.corpus.drawn_from(settings.sources, main_style=name in ("length", "scst"))
        examples = with_pictures(examples) if name == "colours" else examples
        objective = self.objectives[name] = getattr(self, f"_{name}")()
        return Job(name, objective, settings, examples, self._score_validation)

    def finish(self) -> None:
        """Fit what depends on the finished networks."""
        captioner, corpus = self.captioner, self.corpus
        if isinstance(
            verification := self.objectives.get("verifier"), Verification | TokenVerification
        ):
            verification.calibrate()  # in every process, since they share the encoding
        if not self.dist.is_main or captioner.discourse is None or captioner.adapter is None:
            return
        examples = corpus.in_main_style(corpus.train)
        captioner.discourse.learn((e.sentences for e in examples), corpus.tokenizer)
        if not corpus.kin:
            examples = corpus.drawn_from(self.recipe.verifier.lens_from)
            fit_adapter(captioner.adapter, list(dict.fromkeys(e.sample for e in examples)))
        if self.verdicts:
            fit_confidence_model(captioner, corpus, self.verdicts)

    def builds_on(self, name: StageName) -> list[StageName]:
        needs: dict[StageName, list[StageName]] = {
            "writer": ["meg", "detector"] if self.recipe.writer.uses_meg else ["detector"],
            "colours": ["detector"],
            "scst": ["verifier", "writer"] if self.recipe.is_pretrained else ["length", "writer"],
        }
        return [stage for stage in needs.get(name, []) if stage in self.recipe.stages_in_order]

    def _new_captioner(self) -> Captioner:
        recipe, corpus = self.recipe, self.corpus
        network = recipe.network
        if corpus.word_vectors:
            width = len(next(iter(corpus.word_vectors.values())))
            network = network.model_copy(update={"embedding": width})
        predicts = "length" in recipe.stages
        is_fixed = recipe.is_pretrained or (not predicts and recipe.decoding.has_length)
        verifies = "verifier" in recipe.stages
        settings = CaptionerSettings(
            recipe=recipe.name,
            encoder=corpus.spec,
            feature_width=corpus.feature_width,
            styles=corpus.styles,
            network=network,
            has_meg="meg" in recipe.stages and not recipe.is_pretrained,
            length_unit=None if is_fixed else recipe.length.unit,
            usual_length=None if is_fixed or predicts else max(1, round(self._median_length())),
            length_width=recipe.length.hidden,
            ood_prompts=len(recipe.verifier.strangers)
            if verifies and not recipe.is_pretrained
            else None,
            has_token_verifier=verifies and recipe.is_pretrained,
            has_confidence_model=bool(self.verdicts),
            colours=len(recipe.verifier.colours) if "colours" in recipe.stages else 0,
            paraphrase=recipe.verifier.paraphrase,
            decoding=recipe.decoding,
        )
        torch.manual_seed(recipe.seed)
        captioner = Captioner(settings, corpus.tokenizer, corpus.space.centre)
        if corpus.word_vectors:
            start_from_word_vectors(captioner, corpus.word_vectors)
        if corpus.parent is not None:
            inherit(captioner, corpus.parent, recipe.same_domain)
        return captioner

    def _median_length(self) -> float:
        examples = self.corpus.drawn_from(self.recipe.length.sources, main_style=True)
        return float(np.median([example.length(self.recipe.length.unit) for example in examples]))

    def _meg(self) -> Objective:
        if self.recipe.is_pretrained:
            return SubwordAutoencoding(self.corpus, self.dist)
        meg = self.captioner.meg
        assert meg is not None
        # The paper freezes GloVe here. Random vectors have nothing worth keeping.
        meg.decoder.embedding.requires_grad_(not self.corpus.word_vectors)
        if match := self.recipe.meg.match:
            return MatchedAutoencoding(meg, self.dist, self.captioner.shape.features, match)
        return CrossEntropy(meg, self.dist, by_sentence=True)

    def _length(self) -> Objective:
        assert self.captioner.length is not None
        self.captioner.length.median.fill_(self._median_length())
        return LengthError(self.captioner.length, self.dist)

    def _detector(self) -> Objective:
        assert self.captioner.grounding is not None
        return Detection(self.captioner.grounding, self.dist, self.corpus)

    def _writer(self) -> Objective:
        settings, captioner, dist = self.recipe.writer, self.captioner, self.dist
        network = captioner.network
        if isinstance(network, PaG):
            if settings.copy_decoder and captioner.meg is not None:
                network.decoder.load_state_dict(captioner.meg.decoder.state_dict())
            network.decoder.requires_grad_(not settings.freeze_decoder)  # in SCST too
        if captioner.grounding is not None:
            captioner.grounding.requires_grad_(False)
        if settings.twin_l2 or settings.twin_adversarial:
            backward = captioner.new_network().to(dist.device)
            return Twin(network, backward, self.recipe.network.width, dist, settings)
        if settings.alpha < 1 and captioner.meg is not None:
            return CodeDistance(network, dist, captioner.meg, settings.alpha, settings.match)
        teacher = self.objectives.get("meg")
        if isinstance(network, PretrainedDecoder) and isinstance(teacher, SubwordAutoencoding):
            return CodePrediction(network, network.config.width, teacher, settings.alpha)
        if settings.corrections:
            return Correction(network, dist, self.corpus)
        return CrossEntropy(network, dist, isinstance(network, PaG))

    def _verifier(self) -> Objective:
        if parts := self._token_verifier:
            return TokenVerification(*parts, self.dist, self.corpus)
        checker = self.captioner.checker
        return Verification(checker.verifier, checker.detector, self.dist, self.corpus)

    def _colours(self) -> Objective:
        binder, grounding = self.captioner.binder, self.captioner.grounding
        assert binder is not None and grounding is not None
        return ColourNaming(binder, grounding.vectors.detach(), self.dist, self.corpus)

    def _scst(self) -> Objective:
        return SelfCritical(self.captioner, self.dist, self._reward, self.recipe.scst)

    @cached_property
    def _reward(self) -> Reward:
        samples = [example.sample for example in (*self.corpus.train, *self.corpus.val)]
        weights, parts = self.recipe.scst.reward, self._token_verifier
        worth = VerifiedWorth(*parts) if parts and weights.get("verified") else None
        return Reward(weights, samples, self.captioner.tokenizer, worth)

    @property
    def _token_verifier(self) -> tuple[TokenVerifier, PretrainedDecoder] | None:
        verifier, network = self.captioner.token_verifier, self.captioner.network
        return (verifier, network) if verifier and isinstance(network, PretrainedDecoder) else None

    @cached_property
    def _validation(self) -> tuple[list[Sample], Scorer]:
        samples = list(dict.fromkeys(e.sample for e in self.corpus.in_main_style(self.corpus.val)))
        return samples, Scorer([sample.texts for sample in samples])

    def _score_validation(self) -> dict[str, float]:
        """The COCO scores, the reward and the health of the validation paragraphs."""
        samples, scorer = self._validation
        paragraphs, rewards = zip(*self.dist.map(self._write, samples), strict=True)
        texts = [" ".join(map(self.captioner.tokenizer.decode, p)) for p in paragraphs]
        reward = float(np.mean(rewards))
        return {**scorer.score(texts).corpus(), "reward": reward, **health(texts)}

    def _write(self, samples: Sequence[Sample]) -> list[tuple[list[Tokens], float]]:
        """Each sample's paragraph, and its reward."""
        decoder, written = (
            self.captioner.decoder(self.recipe.decoding),
            list[tuple[list[Tokens], float]](),
        )
        for part in batched(samples, 4 * validation_batch(self.recipe)):
            seeds = [seed_of(sample.id) for sample in part]
            inputs = list(map(self.corpus.regions, part, seeds))
            regions = self.captioner.network.prefixed(Regions.stack(inputs, self.dist.device))
            lengths = self.captioner.lengths(regions, decoder.options, seeds)
            paragraphs = decoder.write(regions, lengths, seeds)
            written += zip(paragraphs, self._reward(paragraphs, part, regions), strict=True)
        return written
