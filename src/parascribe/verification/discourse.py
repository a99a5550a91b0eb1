"""How the training text joins sentences, which a network that plans them apart does not learn."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from parascribe.data.tokenizer import Tokenizer

PRONOUNS = ("he", "his", "she", "her")  # English only, like the article
USUALLY = 0.7
INTRODUCES = 0.12  # the share of the paragraphs that open with a word, and go on to a pronoun


class DiscourseStats(nn.Module):
    """As made, they allow anything."""

    # (2, C) of the paragraphs with a word, the share that have it again: bare, and after "the"
    repeated: Tensor
    refers_back: Tensor  # (C,) "the man" does, and "the sky" does not
    introduces: Tensor  # (PRONOUNS, C)

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("repeated", torch.ones(2, vocabulary))
        self.register_buffer("refers_back", torch.zeros(vocabulary, dtype=torch.bool))
        self.register_buffer("introduces", torch.ones(len(PRONOUNS), vocabulary, dtype=torch.bool))

    def learn(self, paragraphs: Iterable[Sequence[np.ndarray]], tokenizer: Tokenizer) -> None:
        size, article = len(tokenizer), tokenizer.ids.get("the", -1)
        pronouns = np.array([tokenizer.ids.get(word, -1) for word in PRONOUNS])
        used, definite, known, opens = np.zeros((4, size))
        again, followed = np.zeros((2, size)), np.zeros((len(PRONOUNS), size))
        for sentences in paragraphs:
            said, repeats = np.zeros(size, bool), np.zeros((2, size), bool)
            for place, sentence in enumerate(sentences):
                is_definite = np.append(False, sentence[:-1] == article)
                named = sentence[is_definite & (place > 0)]
                definite[named] += 1
                known[named] += said[named]
                repeats[is_definite.astype(int), sentence] |= said[sentence]
                said[sentence] = True
            used += said
            again += repeats
            subject = sentences[0][:4]
            opens[subject] += 1
            followed[:, subject] += np.isin(pronouns, np.concatenate(sentences))[:, None]
        is_content = np.array(tokenizer.is_content)
        introduces = (followed > INTRODUCES * (opens + 10)) & is_content
        # Women and men both sit, so "sitting" introduces neither.
        introduces &= followed > 4 * np.roll(followed, 2, 0)
        again += np.array([[0.2], [1]])  # a rare word is taken to come back after "the" alone
        self.repeated.copy_(torch.from_numpy(again / (used + 2)))
        self.refers_back.copy_(torch.from_numpy(known + 1 > USUALLY * (definite + 1)))
        self.introduces.copy_(torch.from_numpy(introduces | ~introduces.any(1, keepdims=True)))
