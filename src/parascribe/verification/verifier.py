"""The verifier: which words a picture supports, and how well a sentence matches it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import Regions, TextBatch
from parascribe.models.detector import WordDetector
from parascribe.models.layers import Linear
from parascribe.models.settings import Shape
from parascribe.verification.ngrams import NgramFilter

READER_WIDTH = 192
PROTOTYPES = 256
CLUES = 4


class SentenceReader(nn.Module):
    """A small stand-in for the encoder's text half."""

    def __init__(self, vocabulary: int, features: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, READER_WIDTH)
        self.windows = Linear(5 * READER_WIDTH, 2 * READER_WIDTH)  # reaches "shirt is dark blue"
        self.output = nn.Sequential(Linear(2 * READER_WIDTH, 512), nn.GELU(), Linear(512, features))
        nn.init.normal_(self.embedding.weight, std=0.3)

    def forward(self, text: TextBatch) -> Tensor:
        """Centred unit vectors, (S, D)."""
        words = self.embedding(text.targets)
        phrases = F.glu(self.windows(text.words.windows(words, 5)))[: len(words)]
        total = text.words.sum(torch.cat([words, phrases], -1))
        return F.normalize(self.output(total / text.words.sizes[:, None].sqrt()).float())


class Verifier(nn.Module):
    # Set after training, by training/verification.py.
    is_content: Tensor  # (C,) grammar words claim nothing
    usual_chance: Tensor  # (C,) a word's mean chance over the pictures whose text does have it
    calibration: Tensor  # (CLUES + 1,) a logistic regression from clues to a match
    prototypes: Tensor  # (PROTOTYPES, D) the kinds of picture that it was trained on
    ood_prompts: Tensor  # (K, D) descriptions of out-of-distribution kinds of picture
    alternatives: Tensor  # (C,) numbers the sets of words that exclude each other
    limits: Tensor  # (2,) the least likeness to a prototype, and the most to an OOD prompt

    def __init__(self, shape: Shape, features: int, ood_prompts: int, grounded: bool) -> None:
        super().__init__()
        self.features = features  # the regions' width without their style marker
        self.detector = None if grounded else WordDetector(shape)  # else the network has one
        self.reader = SentenceReader(shape.vocabulary, features)
        self.ngrams = NgramFilter(shape.vocabulary)
        self.register_buffer("is_content", torch.zeros(shape.vocabulary))
        self.register_buffer("usual_chance", torch.ones(shape.vocabulary))
        self.register_buffer("calibration", torch.zeros(CLUES + 1))
        self.register_buffer("prototypes", torch.zeros(PROTOTYPES, features))
        self.register_buffer("ood_prompts", torch.zeros(ood_prompts, features))
        self.register_buffer("alternatives", torch.zeros(shape.vocabulary, dtype=torch.long))
        self.register_buffer("limits", torch.zeros(2))

    @property
    def is_colour(self) -> Tensor:
        return self.alternatives == 1

    def support(self, chances: Tensor) -> Tensor:
        """(B, C) log-support, 0 at best. People leave most true things unsaid, some more often
        than others, so a word's chance is judged against its usual chance where it is true."""
        return (chances / self.usual_chance).clamp(1e-3, 1).log() * self.is_content

    def clues(self, regions: Regions, support: Tensor, text: TextBatch, read: Tensor) -> Tensor:
        """(S, CLUES) for the pictures' paragraphs in `text`, which the reader has `read`."""
        sentences = text.sentences
        vectors = F.normalize(regions.values[..., : self.features], dim=-1)
        cosines = sentences.pad(read) @ vectors.mT  # (B, M, R)
        cosines = sentences.unpad(cosines.masked_fill(~regions.mask[:, None], -1))
        words = support[text.tokens_by_paragraph.owner, text.targets]
        mean = text.words.sum(words) / text.words.sum(self.is_content[text.targets]).clamp(min=1)
        return torch.stack([cosines[:, 0], cosines.amax(1), text.words.pad(words).amin(1), mean], 1)

    def match(self, clues: Tensor) -> Tensor:
        """(S,) the log-odds that a sentence was written for this picture and not for another."""
        return clues @ self.calibration[:-1] + self.calibration[-1]

    def likeness(self, regions: Regions) -> Tensor:
        """(B, 2) to the nearest prototype, and to the nearest OOD prompt."""
        whole = F.normalize(regions.values[:, 0, : self.features])
        ood_prompts = F.pad(whole @ self.ood_prompts.T, (0, 1), value=-1)
        return torch.stack([(whole @ self.prototypes.T).amax(1), ood_prompts.amax(1)], 1)

    def is_unfamiliar(self, regions: Regions) -> Tensor:
        familiar, odd = self.likeness(regions).unbind(1)
        return (familiar < self.limits[0]) | (odd - familiar > self.limits[1])
