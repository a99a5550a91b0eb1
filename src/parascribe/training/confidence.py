"""Fitting the confidence model to verdicts on sentences about the validation pictures.

Only those will do: the network and the detector are surer, and more often right, about pictures
that they were trained on.
"""

from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F

from parascribe.captioners.captioner import Captioner
from parascribe.core.errors import ParascribeError
from parascribe.core.progress import log, track
from parascribe.data.dataset import report_left_out
from parascribe.data.tokenizer import UNK
from parascribe.data.verdicts import read_verdicts
from parascribe.generation.drafting import Candidate
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.training.corpus import Corpus
from parascribe.training.sources import Sample
from parascribe.verification.confidence import WORD_FEATURES, ConfidenceFeatures

EPOCHS, PICTURES_PER_STEP = 10, 5
WITHOUT_PATCHES = 0.15  # the share of pictures, so that it can also judge by regions alone
Verdicts = dict[Sample, dict[str, bool]]


def usable_verdicts(corpus: Corpus) -> Verdicts:
    path, tokenizer = Path(corpus.recipe.verifier.verdicts), corpus.tokenizer
    held_out = {e.sample.id: e.sample for e in corpus.val if e.sample.split == "val"}
    given, usable = read_verdicts(path), Verdicts()
    for name in filter(held_out.__contains__, given):
        encoded = {tuple(tokenizer.encode(text)): text for text in given[name]}
        if known := {text: given[name][text] for ids, text in encoded.items() if UNK not in ids}:
            usable[held_out[name]] = known
    if len({true for verdicts in usable.values() for true in verdicts.values()}) < 2:
        raise ParascribeError(f"{path}: needs true and false sentences about validation pictures")
    others = (name for name in given if name not in held_out)
    report_left_out(path, "pictures that are not in the validation split", others)
    return usable


def fit_confidence_model(captioner: Captioner, corpus: Corpus, verdicts: Verdicts) -> None:
    model, checker = captioner.confidence_model, captioner.checker
    assert model is not None
    lessons = []
    for sample, own in track(verdicts.items(), "Reading the verdicts", len(verdicts)):
        seen = checker.detect(Regions.stack([corpus.regions(sample)], captioner.device))
        if captioner.binder is not None and sample.files:
            seen.patches = corpus.patches([sample], captioner.device)
        lessons.append((checker.features(seen, [list(map(Candidate, own))])[0], own.values()))
    torch.manual_seed(corpus.recipe.seed)
    optimizer = torch.optim.AdamW(model.train().parameters(), weight_decay=0.3)
    for epoch in range(EPOCHS):
        optimizer.param_groups[0]["lr"], total = 0.01 * 0.1 ** (epoch / EPOCHS), 0.0
        for part in torch.randperm(len(lessons)).split(PICTURES_PER_STEP):
            logits = model(_joined([_at_times_without_patches(lessons[i][0]) for i in part]))
            truth = logits.new_tensor([true for i in part for true in lessons[i][1]])
            loss = F.binary_cross_entropy_with_logits(logits, truth)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(part)
    model.eval()
    count = sum(map(len, verdicts.values()))
    log.info("confidence: loss %.3f on %s verdicts", total / len(lessons), f"{count:,}")


def _at_times_without_patches(features: ConfidenceFeatures) -> ConfidenceFeatures:
    words = features.words
    if words.shape[1] == WORD_FEATURES or torch.rand(()) >= WITHOUT_PATCHES:
        return features
    blind = F.pad(words[:, :WORD_FEATURES], (0, words.shape[1] - WORD_FEATURES))
    return replace(features, words=blind)


def _joined(parts: list[ConfidenceFeatures]) -> ConfidenceFeatures:
    columns = [(p.text.targets, p.text.words.sizes, p.words, p.sentences) for p in parts]
    targets, sizes, words, sentences = map(torch.cat, zip(*columns, strict=True))
    text = TextBatch(targets, Groups(sizes), Groups(sizes.new_tensor([len(sizes)])))
    return ConfidenceFeatures(text, words, sentences)
