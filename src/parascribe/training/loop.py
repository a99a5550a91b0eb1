"""The one training loop.

Every random choice is seeded by the step that makes it, so a run that is killed and resumed takes
the same steps as one that was left alone, with no generator state to store.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest
from parascribe.core.progress import log, progress
from parascribe.core.streams import batched
from parascribe.training.checkpoint import Position, read_position, restore, save_checkpoint
from parascribe.training.corpus import Corpus, Example
from parascribe.training.objectives import Objective
from parascribe.training.settings import Recipe, Stage

OF_STOPPING = (".epochs", ".patience", ".select")  # these settings change no step


@dataclass
class Job:
    name: str
    objective: Objective
    settings: Stage
    examples: Sequence[Example]
    score_decoded: Callable[[], dict[str, float]]  # of the paragraphs written for validation


def validation_batch(recipe: Recipe) -> int:
    return 4 if recipe.is_pretrained else 64  # its logits take 200 kB for each token


def seed_of(*parts: object) -> int:
    return int(digest(*parts)[:8], 16)


class Loop:
    def __init__(self, job: Job, corpus: Corpus, file: Path, origin: str) -> None:
        self.job, self.corpus, self.file = job, corpus, file
        self.dist, self.settings = job.objective.dist, job.settings
        self.parameters = [p for p in job.objective.parameters() if p.requires_grad]
        self.optimizer = _optimizer(self.parameters, job.settings)
        self.optimizers = {job.settings.optimizer: self.optimizer, **job.objective.own_optimizers()}
        self.position = Position(origin)
        self.best: dict[str, torch.Tensor] = {}
        saved = read_position(file)
        if saved is not None and saved.origin == origin:
            self.position, self.best = saved, restore(file, job.objective, self.optimizers)
        else:
            if saved is not None:
                log.info("%s: starting again, since the stage it builds on has changed", job.name)
            job.objective.begin()
        self._note_changes()
        self.shared = self.dist.shared(job.objective)
        self._saved_at = self._timed_at = time.monotonic()

    def run(self, after_epoch: Callable[[], None]) -> Position:
        """Train to the end, and leave the network holding its best weights."""
        position, settings = self.position, self.settings
        if position.history and position.criterion != settings.select:
            self._reconsider_best()
        if not position.history and (self.job.objective.starts_trained or not settings.epochs):
            self._close_epoch()
        steps = len(self.batches(0))
        done = position.epoch * steps + position.step
        if done and not self._finished():
            log.info("%s: resuming in epoch %d", self.job.name, position.epoch + 1)
        with progress(self.job.name, settings.epochs * steps, done) as advance:
            while not self._finished():
                for batch in self.batches(position.epoch)[position.step :]:
                    self.step(batch)
                    advance(1)
                    if time.monotonic() - self._saved_at >= self.corpus.recipe.checkpoint_seconds:
                        self._save()
                position.epoch += 1
                self._close_epoch()
                after_epoch()
        self._explain_ending()
        self.job.objective.network.load_state_dict(self.best)
        self.job.objective.eval()
        return position

    def batches(self, epoch: int) -> list[list[Example]]:
        """The epoch's global batches, as equal in size as they can be."""
        random = np.random.default_rng(seed_of(self.corpus.recipe.seed, self.job.name, epoch))
        examples, size = self.job.examples, self.settings.batch_size
        drawn = []
        for name, source in self.corpus.recipe.sources.items():
            own = np.array([i for i, e in enumerate(examples) if e.sample.source == name], int)
            drawn.append(np.resize(random.permutation(own), math.ceil(len(own) * source.share)))
        order = np.concatenate(drawn)
        if not len(order):
            raise ParascribeError(f"{self.job.name}: no example to train on; check each share")
        batches: list[list[Example]] = []
        while not batches or len(batches) < self.settings.min_steps:
            parts = np.array_split(random.permutation(order), math.ceil(len(order) / size))
            batches += [[examples[i] for i in part] for part in parts]
        return batches

    def step(self, examples: Sequence[Example]) -> None:
        position, dist, objective = self.position, self.dist, self.job.objective
        seed = seed_of(self.corpus.recipe.seed, self.job.name, position.epoch, position.step)
        torch.manual_seed(seed + dist.rank)
        ours = dist.share_of_batch(examples)
        batch = self.corpus.batch(ours, seed, dist.device, self.settings.noise)
        objective.train(objective.uses_dropout)
        with dist.autocast():
            figures = self.shared(batch)
        self.optimizer.zero_grad()
        dist.backward(figures["loss"])
        most = self.settings.gradient_norm
        if not torch.nn.utils.clip_grad_norm_(self.parameters, most, foreach=True).isfinite():
            raise ParascribeError(
                f"{self.job.name}: training diverged in epoch {position.epoch + 1}; "
                f"run again with a lower {self.job.name}.learning_rate"
            )
        for group in self.optimizer.param_groups:
            group["lr"] = self._rate(position.epoch)
        self.optimizer.step()
        totals = dist.sum(torch.stack([value.detach() for value in figures.values()])).tolist()
        for name, value in zip(figures, totals, strict=True):
            position.sums[name] = position.sums.get(name, 0.0) + value
        position.step += 1

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        dist, objective = self.dist, self.job.objective.eval()
        examples, total = self.corpus.in_main_style(self.corpus.val), 0.0
        with dist.autocast():
            for part in batched(examples, validation_batch(self.corpus.recipe)):
                batch = self.corpus.batch(dist.share_of_batch(part), 0, dist.device)
                total += len(part) * float(dist.sum(objective.validate(batch)))
            decoded = self.settings.select not in ("loss", "last")
            scores = self.job.score_decoded() if decoded else {}
        figures = {"loss": total / len(examples), **scores}
        return {f"val_{name}": value for name, value in figures.items()}

    def _rate(self, epoch: int) -> float:
        return self.settings.learning_rate * self.settings.decay**epoch

    def _note_changes(self) -> None:
        """Keep what differs from the checkpoint's settings, for the next row of the log."""
        position, own = self.position, (f"{self.job.name}.", "network.dropout", "precision")
        everything = self.corpus.recipe.flat().items()
        now = {k: value for k, value in everything if k.startswith(own) or k.endswith(".share")}
        for key in now.keys() & position.settings.keys():
            if now[key] != position.settings[key]:
                position.changed[key] = [position.settings[key], now[key]]
                if not key.endswith(OF_STOPPING):  # a new rate deserves its own patience
                    position.changed_at = position.epoch
        position.settings = now

    def _finished(self) -> bool:
        position = self.position
        return bool(position.history) and (
            position.epoch >= self.settings.epochs or self._stalled()
        )

    def _stalled(self) -> bool:
        since = max(self._improved_at(), self.position.changed_at)
        return 0 < self.settings.patience <= self.position.epoch - since

    def _improved_at(self) -> int:
        """The epoch that was best on validation, even where the last one is kept."""
        if self.settings.select == "last":
            return int(min(self.position.history, key=lambda row: row["val_loss"])["epoch"])
        return self.position.best_epoch or 0

    def _explain_ending(self) -> None:
        name, position = self.job.name, self.position
        if position.epoch < self.settings.epochs:
            why = f"validation has not improved since epoch {self._improved_at()}"
            log.info("%s: stopped, as %s (%s.patience=0 would go on)", name, why, name)
        elif not all(key.endswith(OF_STOPPING) for key in position.changed):
            log.warning("%s: no epoch is left for its new settings; raise %s.epochs", name, name)

    def _close_epoch(self) -> None:
        position = self.position
        row = {name: total / position.step for name, total in position.sums.items()}
        row |= self.validate()
        if position.step:
            row["learning_rate"] = self._rate(position.epoch - 1)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in row.items())
        log.info("%s epoch %d/%d: %s", self.job.name, position.epoch, self.settings.epochs, shown)
        self._count_time()
        position.history.append({"epoch": position.epoch, "seconds": position.seconds, **row})
        if position.changed:
            position.history[-1]["changed"], position.changed = position.changed, {}
        position.step, position.sums, position.criterion = 0, {}, self.settings.select
        if position.best_epoch is None or self._latest_is_best():
            weights = self.job.objective.network.state_dict()
            self.best = {name: value.detach().clone() for name, value in weights.items()}
            position.best_epoch = position.epoch
        self._save()

    def _latest_is_best(self) -> bool:
        return self._merit(self.position.history[-1]) > self._merit(self.position.best_row)

    def _merit(self, row: dict[str, float]) -> float:
        select = self.settings.select
        if select == "last":
            return row["epoch"]
        return -row["val_loss"] if select == "loss" else row[f"val_{select}"]

    def _reconsider_best(self) -> None:
        """A new criterion applies to the two sets of weights that still exist, and from here on."""
        position, network = self.position, self.job.objective.network
        latest = {name: value.clone() for name, value in network.state_dict().items()}
        for weights, row in ((self.best, position.best_row), (latest, position.history[-1])):
            network.load_state_dict(weights)
            if weights is self.best or not position.step:
                row.update(self.validate())
        if not position.step and self._latest_is_best():
            self.best, position.best_epoch = latest, position.epoch
        position.criterion = self.settings.select
        self._save()

    def _count_time(self) -> None:
        now = time.monotonic()
        self.position.seconds += now - self._timed_at
        self._timed_at = now

    def _save(self) -> None:
        self._count_time()
        if self.dist.is_main:
            save_checkpoint(
                self.file, self.position, self.job.objective, self.optimizers, self.best
            )
        self._saved_at = time.monotonic()


def _optimizer(parameters: list[torch.nn.Parameter], settings: Stage) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, rate, weight_decay=decay, foreach=True)
    return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
