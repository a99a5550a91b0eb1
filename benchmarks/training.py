"""Training and decoding at the papers' size, on random features with real paragraphs.

Usage: training.py PARAGRAPHS (any data set of at least 3,000 paragraphs)
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import PARASCRIBE, name_the_machine, report, run

from parascribe.core.distributed import Distributed
from parascribe.data.dataset import read_dataset
from parascribe.data.tokenizer import PAD
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.models.batch import TextBatch
from parascribe.models.interface import ParagraphModel
from parascribe.training.corpus import Corpus
from parascribe.training.loop import Loop
from parascribe.training.recipes import load_recipe
from parascribe.training.stages import Stages


def make_data(folder: Path, texts: list[str], regions: int, width: int) -> dict[str, str]:
    (folder / "features").mkdir(parents=True)
    random = np.random.default_rng(0)
    for number in range(len(texts)):
        np.save(
            folder / f"features/{number}.npy",
            random.random((regions, width), np.float32).astype(np.float16),
        )
    rows = (json.dumps({"image_id": number, "text": text}) for number, text in enumerate(texts))
    (folder / "data.jsonl").write_text("\n".join(rows))
    return {"data.path": str(folder / "data.jsonl"), "data.features": str(folder / "features")}


def prepare(recipe: str, stage: str, settings: dict) -> tuple[Stages, Loop]:
    dist = Distributed()
    stages = Stages(corpus := Corpus(load_recipe(recipe, settings), dist), dist)
    return stages, Loop(stages.job(stage), corpus, Path("unused"), "")


def rate(loop: Loop, batches: list) -> float:
    """Paragraphs a second, after the first third has warmed the kernels."""
    for number, batch in enumerate(batches):
        if number == len(batches) // 3:
            started = time.perf_counter()
        loop.step(batch)
    return sum(map(len, batches[len(batches) // 3 :])) / (time.perf_counter() - started)


class Recomputing(ParagraphModel):
    """Decodes with no cache: each word runs the network over the whole paragraph so far."""

    def __init__(self, network: ParagraphModel, regions) -> None:
        super().__init__()
        self.network, self.regions, self.done = network, regions, [[] for _ in range(len(regions))]

    def forward(self, regions, text):
        return self.network(regions, text)

    def start(self, regions):
        return {"row": torch.arange(len(regions))}

    def next_sentence(self, paragraph, previous):
        if previous is not None:
            sentences = previous.targets.split(previous.words.sizes.tolist())
            for row, sentence in zip(paragraph["row"].tolist(), sentences, strict=True):
                self.done[row].append(sentence.tolist())
        return paragraph, {
            **paragraph,
            "words": torch.zeros(len(paragraph["row"]), 0, dtype=torch.long),
        }

    def step(self, sentence, tokens):
        words = torch.cat([sentence["words"], tokens[:, None]], 1)  # <bos> first
        rows = zip(sentence["row"].tolist(), words.tolist(), strict=True)
        text = TextBatch.of([[*self.done[row], [*so_far[1:], PAD]] for row, so_far in rows])
        output = self.network(self.regions[sentence["row"]], text)
        last = text.tokens_by_paragraph.sizes.cumsum(0) - 1
        return output.head(output.features[last]), {**sentence, "words": words}


def paracnn(settings: dict) -> None:
    stages, loop = prepare("paracnn", "writer", {**settings, "size": "paper", "text.min_count": 1})
    corpus, batches, real_batch = stages.corpus, loop.batches(0), stages.corpus.batch
    packed = rate(loop, batches[:120])

    def padded_batch(*arguments):
        batch = real_batch(*arguments)
        rows = [[*example.sentences, *[[]] * 6][:6] for example in batch.examples]
        batch.text = TextBatch.of(
            [[[*sentence, *[PAD] * 30][:30] for sentence in row] for row in rows]
        )
        return batch

    trained = {name: value.clone() for name, value in stages.captioner.network.state_dict().items()}
    corpus.batch = padded_batch
    padded = rate(loop, batches[:18])
    report(
        f"ParaCNN training, {len(corpus.tokenizer):,} words, {stages.dist.precision}",
        packed,
        "a second",
    )
    report("  padded to 6 x 30", padded, "a second")
    report("  times as fast", packed / padded, "x", at_least=2)

    network, options = stages.captioner.network.eval(), stages.captioner.settings.decoding
    network.load_state_dict(trained)
    regions = real_batch(corpus.val[:64], 0, stages.dist.device).regions
    texts, seconds = [], []
    for model in (network, Recomputing(network, regions)):
        started = time.perf_counter()
        texts.append(
            Decoder(model, corpus.tokenizer, options).write(
                regions, [Length(6, "sentences")] * 64, [0] * 64
            )
        )
        seconds.append(time.perf_counter() - started)
    report("ParaCNN decoding, cached, batches of 64, fp32", 64 / seconds[0], "a second")
    report("  times as fast as recomputing", seconds[1] / seconds[0], "x", at_least=5)
    report(
        "  paragraphs that differ",
        sum(a != b for a, b in zip(*texts, strict=True)),
        "of 64",
        at_most=0,
    )


def reward_share(settings: dict) -> None:
    stages, warm_up = prepare("pag-noreg-scst", "writer", settings)
    rate(warm_up, warm_up.batches(0))  # so that it writes sentences of a natural length
    stages.job("length")
    loop = Loop(stages.job("scst"), stages.corpus, Path("unused"), "")
    objective, spent, batches = loop.job.objective, [], loop.batches(0)[:14]
    reward = objective.reward

    def timed(*arguments):
        started = time.perf_counter()
        rewards = reward(*arguments)
        spent.append(time.perf_counter() - started)
        return rewards

    rate(loop, batches[:4])
    objective.reward, started = timed, time.perf_counter()
    rate(loop, batches[4:])
    report(
        "the reward's share of an SCST step, CPU size",
        100 * sum(spent) / (time.perf_counter() - started),
        "%",
        at_most=15,
    )


def memory(folder: Path, texts: list[str]) -> None:
    peaks = []
    for count in (300, 3000):
        data = make_data(folder / str(count), texts[:count], 50, 4096)
        flags = (
            "--recipe",
            "paracnn",
            "--size",
            "paper",
            "--epochs",
            1,
            "--set",
            "writer.select=loss",
            "--set",
            "vocabulary_size=1000",
        )
        cost = run(
            *PARASCRIBE,
            "train",
            data["data.path"],
            "--features",
            data["data.features"],
            *flags,
            "-o",
            folder / f"run{count}",
        )
        peaks.append(cost.megabytes)
        report(f"peak memory training on {count:,} pictures", cost.megabytes, "MB")
    report("  growth", 100 * (peaks[1] / peaks[0] - 1), "%", at_most=20)


if __name__ == "__main__":
    name_the_machine()
    paragraphs = [item.texts[0] for item in read_dataset(sys.argv[1])]
    with tempfile.TemporaryDirectory() as scratch:
        memory(Path(scratch), paragraphs)  # first, while this process is small
        large = {
            "data.path": f"{scratch}/3000/data.jsonl",
            "data.features": f"{scratch}/3000/features",
        }
        paracnn(large)
        reward_share(make_data(Path(scratch, "small"), paragraphs[:3000], 10, 768))
