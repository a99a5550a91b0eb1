"""MEG's sentence codes: what they keep, which are near each other, and how they lie."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from parascribe.core.errors import UsageError
from parascribe.core.progress import track
from parascribe.core.streams import batched
from parascribe.data.text import split_sentences
from parascribe.experiments.study import BATCH, Study, as_published
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.metrics.evaluation import Evaluation, evaluate
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.interface import ModelOutput, ParagraphModel, State
from parascribe.models.meg import MEG
from parascribe.vision.space import unit


@dataclass(frozen=True)
class Codes:
    sentences: list[str]
    owners: list[int]  # each sentence's item in the study
    values: np.ndarray  # (sentences, Z)


class _Reconstruction(ParagraphModel):
    """MEG's decoder, fed the true codes, so that the usual decoder can drive it."""

    def __init__(self, meg: MEG, codes: Tensor) -> None:
        super().__init__()
        self.decoder, self.codes = meg.decoder, codes  # (B, M, Z)

    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        return self.decoder(regions, text.sentences.unpad(self.codes), text)

    def start(self, regions: Regions) -> State:
        return {"regions": regions.values, "mask": regions.mask, "codes": self.codes}

    def next_sentence(self, paragraph: State, previous: TextBatch | None) -> tuple[State, State]:
        regions, codes = Regions(paragraph["regions"], paragraph["mask"]), paragraph["codes"]
        state = self.decoder.start(regions, self.decoder.pool.keys(regions.values), codes[:, 0])
        return {**paragraph, "codes": codes[:, 1:]}, state

    def step(self, sentence: State, tokens: Tensor) -> tuple[Tensor, State]:
        return self.decoder.step(sentence, tokens)


def _meg(study: Study) -> MEG:
    if study.model.captioner.meg is None:
        raise UsageError(
            f"{study.model.folder}: has no MEG; this needs a model from a pag-meg recipe"
        )
    return study.model.captioner.meg


def _text(study: Study, paragraphs: list[str]) -> TextBatch:
    captioner = study.model.captioner
    encoded = list(map(captioner.tokenizer.encode_paragraph, paragraphs))
    return TextBatch.of(encoded, captioner.device)


def _encoded(study: Study) -> Iterator[tuple[Regions, TextBatch, Tensor]]:
    count = len(study.items)
    for part in batched(track(range(count), "Encoding paragraphs", count), BATCH):
        regions = Regions.stack([study.inputs[i] for i in part], study.model.captioner.device)
        text = _text(study, [study.items[i].texts[0] for i in part])
        yield regions, text, _meg(study).encode(regions, text)


@torch.no_grad()
def reconstruct(study: Study) -> Evaluation:
    """Encode each paragraph, decode it again, and score the copy against the original."""
    tokenizer, copies = study.model.captioner.tokenizer, []
    for regions, text, codes in _encoded(study):
        network = _Reconstruction(_meg(study), text.sentences.pad(codes))
        lengths = [Length(count, "sentences") for count in text.sentences.sizes.tolist()]
        decoder = Decoder(network, tokenizer, as_published(study.model))
        written = decoder.write(regions, lengths, [0] * len(lengths))
        copies += [" ".join(map(tokenizer.decode, paragraph)) for paragraph in written]
    results = {item.id: copy for item, copy in zip(study.items, copies, strict=True)}
    return evaluate(results, {item.id: item.texts[0] for item in study.items})


@torch.no_grad()
def sentence_codes(study: Study) -> Codes:
    """Every sentence's code, each made with its own paragraph and picture."""
    paragraphs = [split_sentences(item.texts[0]) for item in study.items]
    return Codes(
        [sentence for paragraph in paragraphs for sentence in paragraph],
        [owner for owner, paragraph in enumerate(paragraphs) for _ in paragraph],
        torch.cat([codes for _, _, codes in _encoded(study)]).cpu().numpy(),
    )


@torch.no_grad()
def similar(study: Study, sentence: str, top: int) -> list[tuple[float, str, str]]:
    """The nearest sentences, as (cosine, sentence, picture), leaving out the query itself."""
    codes, meg = sentence_codes(study), _meg(study)
    if len(parts := split_sentences(sentence)) != 1:
        raise UsageError("give exactly one sentence")
    own = codes.sentences.index(parts[0]) if parts[0] in codes.sentences else None
    if own is None:  # it has no picture, so it opens a paragraph about the average one
        pictures = (Regions.stack(p, meg.code.bias.device) for p in batched(study.inputs, BATCH))
        first = torch.cat([meg.sentence_rnn.start(some)[0] for some in pictures]).mean(0, True)
        query = meg.codes(first, meg.read_sentences(_text(study, parts))[None])[0, 0].cpu().numpy()
    else:
        query = codes.values[own]
    cosines = unit(codes.values) @ unit(query)
    nearest = [index for index in np.argsort(-cosines, kind="stable") if index != own][:top]
    return [
        (float(cosines[i]), codes.sentences[i], study.pictures[codes.owners[i]]) for i in nearest
    ]
