"""From many drawn sentences to one paragraph: likely, informative, and not at odds with itself."""

import re
from collections.abc import Sequence

import numpy as np

from parascribe.data.tokenizer import FIRST_WORD, Tokenizer, Tokens
from parascribe.generation.drafting import Candidate
from parascribe.generation.options import PARAPHRASE
from parascribe.generation.paragraphs import Length
from parascribe.verification.checker import Verified
from parascribe.verification.colours import ColouredThings
from parascribe.verification.discourse import PRONOUNS, DiscourseStats

# What each is worth beside a sentence's confidence.
NEW_WORD = 0.15  # times the chance that a paragraph about this picture has it
WORD = 0.03  # but not in the opening sentence, where a mistake costs most
COMMON = 0.03  # times the logarithm of its share
OLD_WORD = 0.8  # in full if the training text never repeats it, and not at all if OFTEN
OFTEN = 0.3
REPEATED_TRIGRAM = 0.15
OVERSHOOT = 0.02  # for each word past the length
LAST_RESORT = 10.0
WORTH_SAYING = 0.05

TAKES_AN, TAKES_A = re.compile("[ai]|e(?![uw])|o(?!n)"), re.compile("[b-dfgj-np-tvwyz][a-z]")


class Selector:
    def __init__(
        self,
        tokenizer: Tokenizer,
        discourse: DiscourseStats,
        is_colour: np.ndarray,
        paraphrase: tuple[float, float] = PARAPHRASE,
    ) -> None:
        self.near, self.paraphrase_cost = paraphrase
        self.tokenizer, self.things = tokenizer, ColouredThings(tokenizer, is_colour)
        self.is_topic = np.array(self.things.is_topic)
        self.stems = np.array(tokenizer.forms)[:, 0]  # "zebras" is "zebra"
        self.article = tokenizer.ids.get("the", -1)
        # 1 for "an" and the words that take it, and -1 for "a" and its words
        self.articles = np.array([{"an": 1, "a": -1}.get(word, 0) for word in tokenizer.words])
        self.initials = np.array(
            [bool(TAKES_AN.match(p, 1)) - bool(TAKES_A.match(p, 1)) for p in tokenizer.pieces]
        ) * (self.article >= 0)
        self.pronouns = [tokenizer.ids.get(word, -1) for word in PRONOUNS]
        parts = discourse.repeated, discourse.refers_back, discourse.introduces
        self.repeated, self.refers_back, self.introduces = (part.cpu().numpy() for part in parts)

    def choose(self, found: Verified, length: Length, least: float, drops: bool) -> list[Candidate]:
        """The sentences in reading order. With `drops` it stops at the first not worth saying."""
        if drops and any(not c.place for c in found.candidates):  # most need not be weighed
            kept = [
                n for n, c in enumerate(found.candidates) if not c.place or c.confidence >= least
            ]
            found = Verified(
                [found.candidates[n] for n in kept], found.vectors[kept], found.chances
            )
        tokens = [candidate.tokens(self.tokenizer) for candidate in found.candidates]
        table, sizes = _padded(tokens), np.array(list(map(self.tokenizer.count_words, tokens)))
        rows = [(one.place, one.share, one.confidence) for one in found.candidates]
        places, shares, confidence = np.array(rows).T
        stems = np.where(self.is_topic[table], self.stems[table], 0)
        trigrams = (table[:, :-2] << 40) + (table[:, 1:-1] << 20) + table[:, 2:]
        is_trigram = table[:, 2:] >= FIRST_WORD
        painted = self._painted(tokens, table.shape)
        is_definite = np.pad(table[:, :-1] == self.article, ((0, 0), (1, 0)))
        staleness = (1 - self.repeated[is_definite.astype(int), table] / OFTEN).clip(0)
        said, said_stems, has_colour = np.zeros((3, len(self.stems)), bool)
        merit = confidence + WORD * sizes * (places > 0)
        merit += COMMON * np.log(shares)
        merit -= LAST_RESORT * ((confidence < least) + 2 * self._is_garbled(table))
        nearest, order, words = np.zeros(len(table)), dict[int, float](), 0
        while len(order) < len(table) and not length.is_reached(len(order), words):
            new, old = (stems > 0) & ~said_stems[stems], (stems > 0) & said_stems[stems]
            # A second colour for one thing either repeats the first or contradicts it.
            repaints = ((painted > 0) & has_colour[painted]).any(1)
            says_nothing = ~new.any(1) & ~painted.any(1)
            gains = (
                merit
                + NEW_WORD * (new * found.chances[table]).sum(1)
                - OLD_WORD * (old * staleness).sum(1)
                - REPEATED_TRIGRAM * (np.isin(trigrams, trigrams[list(order)]) & is_trigram).sum(1)
                - self.paraphrase_cost * np.maximum(0, nearest - self.near)
                - LAST_RESORT * (repaints | says_nothing | self._lacks_introduction(table, said))
            )
            if length.unit == "words":
                gains -= OVERSHOOT * np.maximum(0, words + sizes - length.amount - 2)
            if order:
                gains -= 10 * LAST_RESORT * (places == 0)
                gains[list(order)] = -np.inf
            else:  # the main subject comes first
                gains += 10 * LAST_RESORT * (places == 0)
            best = int(gains.argmax())
            if drops and order and gains[best] < WORTH_SAYING:
                break
            order[best] = self._place(best, places[best], table, order)
            said[table[best]] = said_stems[stems[best]] = has_colour[painted[best]] = True
            nearest = np.maximum(nearest, found.vectors @ found.vectors[best])
            words += sizes[best]
        return [found.candidates[row] for row in sorted(order, key=order.__getitem__)]

    def _painted(self, sentences: Sequence[Tokens], shape: tuple[int, ...]) -> np.ndarray:
        """At each colour, the thing that has it."""
        painted = np.zeros(shape, int)
        for row, sentence in enumerate(sentences):
            for place, (thing, *_) in self.things(sentence).items():
                painted[row, place] = self.stems[thing]
        return painted

    def _named(self, table: np.ndarray) -> np.ndarray:
        """The words that take something as known, and <pad> in place of the others."""
        after = table[..., 1:]
        return after * ((table[..., :-1] == self.article) & self.refers_back[after])

    def _is_garbled(self, table: np.ndarray) -> np.ndarray:
        """As in "a elephant", or "he has a bat in her hand"."""
        he, his, she, her = ((table == pronoun).any(1) for pronoun in self.pronouns)
        clashes = self.articles[table[:, :-1]] * self.initials[table[:, 1:]] < 0
        return clashes.any(1) | (he | his) & (she | her)

    def _lacks_introduction(self, table: np.ndarray, said: np.ndarray) -> np.ndarray:
        named = self._named(table)
        lacks = ((named > 0) & ~said[named]).any(1) & said.any()
        for pronoun, introducers in zip(self.pronouns, self.introduces, strict=True):
            if not (introducers & said).any():
                lacks |= (table == pronoun).any(1) & ~introducers[table].any(1)
        return lacks

    def _place(self, row: int, usual: float, table: np.ndarray, order: dict[int, float]) -> float:
        """Where the drafts had it, but after whatever introduces the things that it names."""
        firsts = [
            min((place for other, place in order.items() if word in table[other]), default=0)
            for word in self._named(table[row])
            if word
        ]
        own = usual or np.inf  # a second opening comes only as a last resort
        return max([own, *firsts]) + 0.001 * len(order) if order else 0


def _padded(sentences: Sequence[Tokens]) -> np.ndarray:
    longest = max(3, *map(len, sentences))
    return np.array([sentence + (0,) * (longest - len(sentence)) for sentence in sentences])
