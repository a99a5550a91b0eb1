"""Turning each stage of a recipe into a job for the loop."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from parascribe.captioners.writer import Writer, WriterSettings
from parascribe.core.distributed import Team
from parascribe.core.streams import batched
from parascribe.generation.paragraphs import Tokens
from parascribe.models.batch import Regions
from parascribe.models.pag import PaG
from parascribe.training.corpus import Corpus
from parascribe.training.detection import Detection
from parascribe.training.inherit import inherit
from parascribe.training.judging import fit_judge, usable_verdicts
from parascribe.training.loop import VALIDATION_BATCH, Job, seed_of
from parascribe.training.objectives import (
    CodeDistance,
    CrossEntropy,
    LengthError,
    MatchedAutoencoding,
    Objective,
)
from parascribe.training.settings import StageName
from parascribe.training.sources import Sample
from parascribe.training.twin import Twin
from parascribe.training.verification import Verification

if TYPE_CHECKING:
    from parascribe.training.reward import Reward


class Stages:
    def __init__(self, corpus: Corpus, team: Team) -> None:
        self.corpus, self.team, self.recipe = corpus, team, corpus.recipe
        self.verdicts = usable_verdicts(corpus) if self.recipe.verifier.verdicts else None
        self.writer = self._new_writer().to(team.device).eval()

    def job(self, name: StageName) -> Job:
        """Call in order: each stage starts from what the earlier ones left in `self.writer`."""
        torch.manual_seed(seed_of(self.recipe.seed, name))
        job: Job = getattr(self, f"_{name}")()
        if sources := job.settings.sources:
            job.examples = [e for e in job.examples if e.sample.source in sources]
        return job

    def finish(self) -> None:
        """Fit what depends on the finished networks."""
        if self.writer.habits is not None:
            examples = self.corpus.in_main_style(self.corpus.train)
            self.writer.habits.learn((e.sentences for e in examples), self.corpus.vocabulary)
        if self.verdicts:
            fit_judge(self.writer, self.corpus, self.verdicts)

    def builds_on(self, name: StageName) -> list[StageName]:
        needs: dict[StageName, list[StageName]] = {
            "writer": ["meg", "detector"] if self.recipe.writer.uses_meg else ["detector"],
            "scst": ["length", "writer"],
        }
        return [stage for stage in needs.get(name, []) if stage in self.recipe.stages_in_order]

    def _new_writer(self) -> Writer:
        recipe, corpus = self.recipe, self.corpus
        network = recipe.network
        if corpus.word_vectors:
            width = len(next(iter(corpus.word_vectors.values())))
            network = network.model_copy(update={"embedding": width})
        settings = WriterSettings(
            recipe=recipe.name,
            encoder=corpus.spec,
            feature_width=corpus.feature_width,
            styles=corpus.styles,
            network=network,
            has_meg="meg" in recipe.stages,
            length_unit=recipe.length.unit if "length" in recipe.stages else None,
            length_width=recipe.length.hidden,
            strangers=len(recipe.verifier.strangers) if "verifier" in recipe.stages else None,
            has_judge=bool(self.verdicts),
            decoding=recipe.decoding,
        )
        torch.manual_seed(recipe.seed)
        writer = Writer(settings, corpus.vocabulary, corpus.space.centre)
        if corpus.word_vectors:
            self._start_from_word_vectors(writer, corpus.word_vectors)
        if corpus.parent is not None:
            inherit(writer, corpus.parent)
        return writer

    @torch.no_grad()
    def _start_from_word_vectors(self, writer: Writer, vectors: dict[str, np.ndarray]) -> None:
        known = {
            index: vectors[word] for word, index in writer.vocabulary.ids.items() if word in vectors
        }
        table = torch.from_numpy(np.stack(list(known.values())))
        for module in writer.modules():
            if isinstance(module, torch.nn.Embedding):
                module.weight.mul_(table.std())[list(known)] = table

    def _meg(self) -> Job:
        meg = self.writer.meg
        assert meg is not None
        # The paper freezes GloVe here. Random vectors have nothing worth keeping.
        meg.decoder.embedding.requires_grad_(not self.corpus.word_vectors)
        settings, objective = self.recipe.meg, CrossEntropy(meg, self.team, by_sentence=True)
        if settings.match:
            features = self.writer.shape.features
            objective = MatchedAutoencoding(meg, self.team, features, settings.match)
        return Job("meg", objective, settings, self.corpus.train)

    def _length(self) -> Job:
        model = self.writer.length
        examples = self.corpus.in_main_style(self.corpus.drawn_from(self.recipe.length.sources))
        assert model is not None
        model.median.fill_(np.median([example.length(model.unit) for example in examples]))
        return Job("length", LengthError(model, self.team), self.recipe.length, examples)

    def _detector(self) -> Job:
        assert self.writer.grounding is not None
        objective = Detection(self.writer.grounding, self.team, self.corpus)
        return Job("detector", objective, self.recipe.detector, self.corpus.train)

    def _writer(self) -> Job:
        settings, writer, team = self.recipe.writer, self.writer, self.team
        if isinstance(writer.network, PaG):
            if settings.copy_decoder and writer.meg is not None:
                writer.network.decoder.load_state_dict(writer.meg.decoder.state_dict())
            writer.network.decoder.requires_grad_(not settings.freeze_decoder)  # in SCST too
        if writer.grounding is not None:
            writer.grounding.requires_grad_(False)
        objective: Objective
        if settings.twin_l2 or settings.twin_adversarial:
            backward = writer.new_network().to(team.device)
            objective = Twin(writer.network, backward, self.recipe.network.width, team, settings)
        elif settings.alpha < 1 and writer.meg is not None:
            objective = CodeDistance(
                writer.network, team, writer.meg, settings.alpha, settings.match
            )
        else:
            objective = CrossEntropy(writer.network, team, isinstance(writer.network, PaG))
        return Job("writer", objective, settings, self.corpus.train, self._judge)

    def _verifier(self) -> Job:
        checker = self.writer.checker
        assert checker is not None
        objective = Verification(checker.verifier, checker.detector, self.team, self.corpus)
        return Job("verifier", objective, self.recipe.verifier, self.corpus.train)

    def _scst(self) -> Job:
        from parascribe.training.scst import SelfCritical

        objective = SelfCritical(self.writer, self.team, self._reward, self.recipe.scst)
        examples = self.corpus.in_main_style(self.corpus.train)
        return Job("scst", objective, self.recipe.scst, examples, self._judge)

    @cached_property
    def _reward(self) -> "Reward":
        from parascribe.training.reward import Reward  # the scorer is slow to import

        examples = [*self.corpus.train, *self.corpus.val]
        return Reward(self.recipe.scst.reward, [e.sample for e in examples], self.writer.vocabulary)

    def _judge(self) -> dict[str, float]:
        """The COCO scores, the reward and the health of the validation paragraphs."""
        from parascribe.metrics.health import health
        from parascribe.metrics.scorer import Scorer

        examples = self.corpus.in_main_style(self.corpus.val)
        samples = list(dict.fromkeys(example.sample for example in examples))
        paragraphs = self.team.map(self._write, samples)
        texts = [" ".join(map(self.writer.vocabulary.decode, p)) for p in paragraphs]
        scores = Scorer([sample.texts for sample in samples]).score(texts).corpus()
        reward = float(self._reward(paragraphs, samples).mean())
        return {**scores, "reward": reward, **health(texts)}

    def _write(self, samples: Sequence[Sample]) -> list[list[Tokens]]:
        decoder, paragraphs = self.writer.decoder(self.recipe.decoding), []
        for part in batched(samples, 4 * VALIDATION_BATCH):
            seeds = [seed_of(sample.id) for sample in part]
            inputs = list(map(self.corpus.regions, part, seeds))
            regions = Regions.stack(inputs, self.team.device)
            paragraphs += decoder.write(
                regions, self.writer.lengths(regions, decoder.options, seeds), seeds
            )
        return paragraphs
