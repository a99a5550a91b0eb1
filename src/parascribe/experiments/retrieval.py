"""How often each method finds a paragraph's own picture in a gallery."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from parascribe.captioners.base import Case
from parascribe.captioners.trained import Model
from parascribe.core.description import paragraph_of
from parascribe.core.errors import ParascribeError
from parascribe.core.plots import save
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.core.tables import table
from parascribe.data.folders import Walk
from parascribe.data.pictures import load_picture
from parascribe.experiments.study import BATCH, Study, as_published, look_with_cache
from parascribe.retrieval.embedder import Embedder
from parascribe.retrieval.entries import sentence_codes
from parascribe.retrieval.paper_methods import EncodingRanker, TextRanker
from parascribe.retrieval.ranking import Ranking, best_of, rank_by_vectors
from parascribe.vision.space import unit

CUTOFFS = (1, 5, 10, 15, 20, 50, 100)
SAMPLES = 3


@dataclass(frozen=True)
class Retrieval:
    queries: list[str]
    pictures: list[str]  # the gallery; query i's own picture is picture i
    ranks: dict[str, np.ndarray]  # of each query's own picture, from 1; inf if it is not listed
    best: dict[str, list[list[str]]]  # the top three for the first few queries

    def hit_rates(self) -> dict[str, dict[int, float]]:
        return {
            name: {k: float((ranks <= k).mean()) for k in CUTOFFS}
            for name, ranks in self.ranks.items()
        }

    def table(self) -> str:
        rows = [
            [name, *(f"{100 * rate:.1f}" for rate in rates.values())]
            for name, rates in self.hit_rates().items()
        ]
        lines = [
            table([["% found in the top", *map(str, CUTOFFS)], *rows]),
            f"\n{len(self.queries):,} queries, {len(self.pictures):,} pictures.",
        ]
        for index, query in enumerate(self.queries[:SAMPLES]):
            lines.append(f"\n{' '.join(query.split())}\n  its own: {self.pictures[index]}")
            lines += [f"  {name}: {', '.join(best[index])}" for name, best in self.best.items()]
        return "\n".join(lines)

    def plot(self, path: Path) -> None:
        """For the first few queries: the right picture, and each method's top three."""
        from matplotlib.figure import Figure

        queries, columns = self.queries[:SAMPLES], 1 + 3 * len(self.best)
        figure = Figure(figsize=(1.1 * columns, 1.75 * len(queries)), layout="constrained")
        for index, strip in enumerate(figure.subfigures(len(queries), 1, squeeze=False)[:, 0]):
            query = textwrap.shorten(queries[index], 170, placeholder=" …")
            strip.suptitle(query, size=8, parse_math=False)
            cells = [("its own", self.pictures[index])]
            for name, best in self.best.items():
                cells += [(f"{name} {n}", picture) for n, picture in enumerate(best[index], 1)]
            for place, (label, picture) in enumerate(cells, 1):
                axes = strip.add_subplot(1, columns, place)
                with suppress(ParascribeError):  # precomputed features have no picture
                    axes.imshow(load_picture(picture, 128))
                axes.set_title(label, size=6, color="green" if picture == cells[0][1] else "black")
                axes.set_axis_off()
        save(figure, path)


def measure_retrieval(
    study: Study, gallery: Sequence[Path], size: int | None, others: Sequence[Model]
) -> Retrieval:
    """The gallery is the study's pictures and then those in `gallery`, up to `size` in all.

    `others` are further models, whose paragraphs the text method is also tried with.
    """
    model, queries = study.model, [item.texts[0] for item in study.items]
    own = {Path(picture).resolve() for picture in study.pictures}
    walked = Walk().pictures(gallery, model.reads_features)
    paths = [path for path in walked if Path(path).resolve() not in own]
    paths = paths[: max(0, size - len(queries))] if size else paths
    pictures, raw = list(study.pictures), list(study.raw)
    for path, seen in zip(paths, look_with_cache(model, [Case([p]) for p in paths]), strict=True):
        if isinstance(seen, ParascribeError):
            log.error("%s", seen)
            study.errors.append(str(seen))
        else:
            pictures.append(path)
            raw.append(seen)

    # In order of name, as in an index, so that no tie goes in favour of the right picture.
    order, top = sorted(range(len(pictures)), key=pictures.__getitem__), max(CUTOFFS)
    raw, rankings = [raw[i] for i in order], dict[str, list[Ranking]]()
    if (encoder := model.encoder) is not None and encoder.family == "siglip":
        embedder = Embedder(model.folder, str(encoder.device), encoder.precision)
        regions = unit(np.stack([views[0] for views in raw]))
        vectors = torch.from_numpy(embedder.vectors(regions)).half()
        rankings["default"] = [
            rank_by_vectors(query, vectors, regions.__getitem__, lambda i: pictures[order[i]], top)
            for query in map(embedder.of_text, track(queries, "Reading the queries", len(queries)))
        ]
    for describer in (model, *others):
        ours, theirs = model.captioner.settings, describer.captioner.settings
        if (ours.encoder, ours.feature_width) != (theirs.encoder, theirs.feature_width):
            raise ParascribeError(f"{describer.folder}: has another encoder than {model.folder}")
        paragraphs, codes = _describe(describer, raw)
        text = TextRanker(paragraphs)
        name = "text" if describer is model else f"text, {describer.folder.name}"
        rankings[name] = [best_of(text.scores(query), top) for query in queries]
        if describer is model and model.captioner.meg is not None:
            encoding = EncodingRanker(model.captioner, codes)
            rankings["encoding"] = [best_of(encoding.scores(query), top) for query in queries]

    ranks, best = {}, {}
    for name, each in rankings.items():
        found = [[order[i] for i, _ in ranking] for ranking in each]
        ranks[name] = np.array([r.index(i) + 1 if i in r else np.inf for i, r in enumerate(found)])
        best[name] = [[pictures[i] for i in row[:3]] for row in found[:SAMPLES]]
    return Retrieval(queries, pictures, ranks, best)


def _describe(model: Model, raw: Sequence[list[np.ndarray]]) -> tuple[list[str], list[np.ndarray]]:
    captioner, paragraphs, codes = model.captioner, list[str](), []
    for part in batched(track(raw, "Describing the gallery", len(raw)), BATCH):
        inputs = [captioner.space.of_pictures(views) for views in part]
        paragraphs += map(paragraph_of, captioner.write(inputs, as_published(model)))
        codes += sentence_codes(captioner, inputs, paragraphs[-len(part) :])
    return paragraphs, codes
