"""Turning each stage of a recipe into a job for the loop."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner, CaptionerSettings
from parascribe.core.distributed import Distributed
from parascribe.core.streams import batched
from parascribe.data.tokenizer import Tokens
from parascribe.models.batch import Regions
from parascribe.models.pag import PaG
from parascribe.training.confidence import fit_confidence_model, usable_verdicts
from parascribe.training.corpus import Corpus
from parascribe.training.detection import Detection
from parascribe.training.inherit import inherit
from parascribe.training.loop import VALIDATION_BATCH, Job, seed_of
from parascribe.training.objectives import (
    CodeDistance,
    CrossEntropy,
    LengthError,
    MatchedAutoencoding,
    Objective,
)
from parascribe.training.retrieval_adapter import fit_adapter
from parascribe.training.settings import StageName
from parascribe.training.sources import Sample
from parascribe.training.twin import Twin
from parascribe.training.verification import Verification

if TYPE_CHECKING:
    from parascribe.training.reward import Reward


class Stages:
    def __init__(self, corpus: Corpus, dist: Distributed) -> None:
        self.corpus, self.dist, self.recipe = corpus, dist, corpus.recipe
        self.verdicts = usable_verdicts(corpus) if self.recipe.verifier.verdicts else None
        self.captioner = self._new_captioner().to(dist.device).eval()

    def job(self, name: StageName) -> Job:
        """Call in order: each stage starts from what the earlier ones left in `self.captioner`."""
        torch.manual_seed(seed_of(self.recipe.seed, name))
        job: Job = getattr(self, f"_{name}")()
        if sources := job.settings.sources:
            job.examples = [e for e in job.examples if e.sample.source in sources]
        return job

    def finish(self) -> None:
        """Fit what depends on the finished networks."""
        if self.captioner.discourse is not None:
            examples = self.corpus.in_main_style(self.corpus.train)
            self.captioner.discourse.learn((e.sentences for e in examples), self.corpus.tokenizer)
        if self.captioner.adapter is not None:
            examples = self.corpus.drawn_from(self.recipe.verifier.lens_from)
            fit_adapter(self.captioner.adapter, list(dict.fromkeys(e.sample for e in examples)))
        if self.verdicts:
            fit_confidence_model(self.captioner, self.corpus, self.verdicts)

    def builds_on(self, name: StageName) -> list[StageName]:
        needs: dict[StageName, list[StageName]] = {
            "writer": ["meg", "detector"] if self.recipe.writer.uses_meg else ["detector"],
            "scst": ["length", "writer"],
        }
        return [stage for stage in needs.get(name, []) if stage in self.recipe.stages_in_order]

    def _new_captioner(self) -> Captioner:
        recipe, corpus = self.recipe, self.corpus
        network = recipe.network
        if corpus.word_vectors:
            width = len(next(iter(corpus.word_vectors.values())))
            network = network.model_copy(update={"embedding": width})
        settings = CaptionerSettings(
            recipe=recipe.name,
            encoder=corpus.spec,
            feature_width=corpus.feature_width,
            styles=corpus.styles,
            network=network,
            has_meg="meg" in recipe.stages,
            length_unit=recipe.length.unit if "length" in recipe.stages else None,
            length_width=recipe.length.hidden,
            ood_prompts=len(recipe.verifier.strangers) if "verifier" in recipe.stages else None,
            has_confidence_model=bool(self.verdicts),
            decoding=recipe.decoding,
        )
        torch.manual_seed(recipe.seed)
        captioner = Captioner(settings, corpus.tokenizer, corpus.space.centre)
        if corpus.word_vectors:
            self._start_from_word_vectors(captioner, corpus.word_vectors)
        if corpus.parent is not None:
            inherit(captioner, corpus.parent)
        return captioner

    @torch.no_grad()
    def _start_from_word_vectors(
        self, captioner: Captioner, vectors: dict[str, np.ndarray]
    ) -> None:
        known = {
            index: vectors[word]
            for word, index in captioner.tokenizer.ids.items()
            if word in vectors
        }
        table = torch.from_numpy(np.stack(list(known.values())))
        for module in captioner.modules():
            if isinstance(module, torch.nn.Embedding):
                module.weight.mul_(table.std())[list(known)] = table

    def _meg(self) -> Job:
        meg = self.captioner.meg
        assert meg is not None
        # The paper freezes GloVe here. Random vectors have nothing worth keeping.
        meg.decoder.embedding.requires_grad_(not self.corpus.word_vectors)
        settings, objective = self.recipe.meg, CrossEntropy(meg, self.dist, by_sentence=True)
        if settings.match:
            features = self.captioner.shape.features
            objective = MatchedAutoencoding(meg, self.dist, features, settings.match)
        return Job("meg", objective, settings, self.corpus.train)

    def _length(self) -> Job:
        model = self.captioner.length
        examples = self.corpus.in_main_style(self.corpus.drawn_from(self.recipe.length.sources))
        assert model is not None
        model.median.fill_(np.median([example.length(model.unit) for example in examples]))
        return Job("length", LengthError(model, self.dist), self.recipe.length, examples)

    def _detector(self) -> Job:
        assert self.captioner.grounding is not None
        objective = Detection(self.captioner.grounding, self.dist, self.corpus)
        return Job("detector", objective, self.recipe.detector, self.corpus.train)

    def _writer(self) -> Job:
        settings, captioner, dist = self.recipe.writer, self.captioner, self.dist
        if isinstance(captioner.network, PaG):
            if settings.copy_decoder and captioner.meg is not None:
                captioner.network.decoder.load_state_dict(captioner.meg.decoder.state_dict())
            captioner.network.decoder.requires_grad_(not settings.freeze_decoder)  # in SCST too
        if captioner.grounding is not None:
            captioner.grounding.requires_grad_(False)
        objective: Objective
        if settings.twin_l2 or settings.twin_adversarial:
            backward = captioner.new_network().to(dist.device)
            objective = Twin(captioner.network, backward, self.recipe.network.width, dist, settings)
        elif settings.alpha < 1 and captioner.meg is not None:
            objective = CodeDistance(
                captioner.network, dist, captioner.meg, settings.alpha, settings.match
            )
        else:
            objective = CrossEntropy(captioner.network, dist, isinstance(captioner.network, PaG))
        return Job("writer", objective, settings, self.corpus.train, self._score_validation)

    def _verifier(self) -> Job:
        checker = self.captioner.checker
        objective = Verification(checker.verifier, checker.detector, self.dist, self.corpus)
        return Job("verifier", objective, self.recipe.verifier, self.corpus.train)

    def _scst(self) -> Job:
        from parascribe.training.scst import SelfCritical

        objective = SelfCritical(self.captioner, self.dist, self._reward, self.recipe.scst)
        examples = self.corpus.in_main_style(self.corpus.train)
        return Job("scst", objective, self.recipe.scst, examples, self._score_validation)

    @cached_property
    def _reward(self) -> "Reward":
        from parascribe.training.reward import Reward  # the scorer is slow to import

        examples = [*self.corpus.train, *self.corpus.val]
        return Reward(
            self.recipe.scst.reward, [e.sample for e in examples], self.captioner.tokenizer
        )

    def _score_validation(self) -> dict[str, float]:
        """The COCO scores, the reward and the health of the validation paragraphs."""
        from parascribe.metrics.health import health
        from parascribe.metrics.scorer import Scorer

        examples = self.corpus.in_main_style(self.corpus.val)
        samples = list(dict.fromkeys(example.sample for example in examples))
        paragraphs = self.dist.map(self._write, samples)
        texts = [" ".join(map(self.captioner.tokenizer.decode, p)) for p in paragraphs]
        scores = Scorer([sample.texts for sample in samples]).score(texts).corpus()
        reward = float(self._reward(paragraphs, samples).mean())
        return {**scores, "reward": reward, **health(texts)}

    def _write(self, samples: Sequence[Sample]) -> list[list[Tokens]]:
        decoder, paragraphs = self.captioner.decoder(self.recipe.decoding), []
        for part in batched(samples, 4 * VALIDATION_BATCH):
            seeds = [seed_of(sample.id) for sample in part]
            inputs = list(map(self.corpus.regions, part, seeds))
            regions = Regions.stack(inputs, self.dist.device)
            paragraphs += decoder.write(
                regions, self.captioner.lengths(regions, decoder.options, seeds), seeds
            )
        return paragraphs
