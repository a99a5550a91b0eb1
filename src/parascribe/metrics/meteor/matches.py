"""Listing every possible match between a candidate and a reference, in METEOR's order."""

from typing import Any, NamedTuple

import numpy as np

from parascribe.metrics.ids import Texts
from parascribe.metrics.meteor.paraphrases import FIRST, PHRASE, SIZE, Phrased
from parascribe.metrics.meteor.words import Words

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
# The columns of a match.
START, LENGTH, CANDIDATE_START, CANDIDATE_LENGTH, MATCHER = range(5)
# Texts that repeat a few words have matches by the square of their length. Past this many, only
# words at about the same place in both may match.
MOST_MATCHES = 1_000_000
_REACH = 16


class Corpus(NamedTuple):
    candidates: Phrased
    references: Phrased
    in_candidates: Texts  # each phrase's paraphrases that some candidate has
    in_references: Texts
    words: Words


class Chains(NamedTuple):
    """For each key a linked list of values. Link 0 ends a list."""

    heads: np.ndarray
    links: np.ndarray  # (room, 2): the value, and the next link


class Matching(NamedTuple):
    """One thread's working memory."""

    stems: Chains  # to the candidate's positions
    synsets: Chains  # likewise
    our_phrases: Chains  # to rows of the phrases
    their_phrases: Chains
    is_synonym: np.ndarray  # for each position of the candidate
    found: np.ndarray  # (room, 5)
    matches: np.ndarray  # the same, by reference position
    starts: np.ndarray  # where those of each position start


def room_to_match(corpus: Corpus) -> Matching:
    def chains(keys: int, starts: np.ndarray) -> Chains:
        return Chains(np.zeros(keys, np.int32), np.empty((np.diff(starts).max() + 1, 2), np.int32))

    ours, theirs, synsets = corpus.candidates.texts, corpus.references.texts, corpus.words.synsets
    synset_starts = np.append(0, np.diff(synsets.starts)[ours.ids].cumsum())[ours.starts]
    return Matching(
        chains(len(corpus.words.stems), ours.starts),
        chains(synsets.ids.max(initial=0) + 1, synset_starts),
        chains(len(corpus.in_candidates.starts), corpus.candidates.starts),
        chains(len(corpus.in_references.starts), corpus.references.starts),
        np.zeros(np.diff(ours.starts).max(), np.uint8),
        np.empty((MOST_MATCHES, 5), np.int32),
        np.empty((MOST_MATCHES, 5), np.int32),
        np.empty(np.diff(theirs.starts).max() + 2, np.int64),
    )


def text_of(side: Phrased, text: int) -> np.ndarray:
    return side.texts.ids[side.texts.starts[text] : side.texts.starts[text + 1]]


def index_candidate(corpus: Corpus, item: int, work: Matching, adding: bool) -> None:
    """Add a candidate to the chains, or take it out again. Its references then share the work."""
    ours, synsets, link = text_of(corpus.candidates, item), corpus.words.synsets, 0
    for place in range(len(ours) - 1, -1, -1):
        _link(work.stems, corpus.words.stems[ours[place]], place, place + 1, adding)
        for index in range(synsets.starts[ours[place]], synsets.starts[ours[place] + 1]):
            link += 1
            _link(work.synsets, synsets.ids[index], place, link, adding)
    _index_phrases(corpus.candidates, item, work.our_phrases, adding)


def _index_phrases(side: Phrased, text: int, chains: Chains, adding: bool) -> None:
    first = side.starts[text]
    for row in range(side.starts[text + 1] - 1, first - 1, -1):
        _link(chains, side.phrases[row, PHRASE], row, row - first + 1, adding)


def _link(chains: Chains, key: int, value: int, link: int, adding: bool) -> None:
    chains.links[link, 0], chains.links[link, 1] = value, chains.heads[key]
    chains.heads[key] = link if adding else 0


def list_matches(corpus: Corpus, item: int, other: int, work: Matching) -> int:
    """Fill `work.matches` and `work.starts` for the indexed candidate. Returns how many."""
    ours, theirs = text_of(corpus.candidates, item), text_of(corpus.references, other)
    identical = len(ours) == len(theirs)
    for place in range(len(ours) if identical else 0):
        identical &= ours[place] == theirs[place]
    _index_phrases(corpus.references, other, work.their_phrases, True)
    reach = len(ours)
    while True:
        band = len(ours), len(theirs), reach
        size = _match_words(ours, theirs, corpus.words, identical, band, work)
        for swapped in range(0 if identical else 2):
            size = _match_phrases(corpus, item, other, swapped, band, work, size)
        if size < MOST_MATCHES or not reach:
            break
        reach = min(_REACH, reach >> 2)
    _index_phrases(corpus.references, other, work.their_phrases, False)

    # A stable counting sort by reference position.
    found, starts = work.found, work.starts
    for place in range(len(theirs) + 2):
        starts[place] = 0
    for match in range(size):
        starts[found[match, START] + 2] += 1
    for place in range(len(theirs)):
        starts[place + 2] += starts[place + 1]
    for match in range(size):
        for column in range(5):
            work.matches[starts[found[match, START] + 1], column] = found[match, column]
        starts[found[match, START] + 1] += 1
    return size


def _add(found: np.ndarray, size: int, band: tuple[int, int, int], match: tuple[Any, ...]) -> int:
    """Add a match if there is room, and it lies within `reach` words of the diagonal."""
    ours, theirs, reach = band
    if size == MOST_MATCHES or (
        reach < ours and abs(match[CANDIDATE_START] - match[START] * ours // theirs) > reach
    ):
        return size
    found[size, 0], found[size, 1], found[size, 2], found[size, 3], found[size, 4] = match
    return size + 1


def _match_words(
    ours: np.ndarray,
    theirs: np.ndarray,
    words: Words,
    exact_only: bool,
    band: tuple[int, int, int],
    work: Matching,
) -> int:
    size, synsets = 0, words.synsets
    for place in range(len(theirs)):
        word, synonyms = theirs[place], False
        if size == MOST_MATCHES:
            break
        if band[2] < len(ours):  # the chains are long, and the band is narrow
            size = _match_nearby(ours, word, place, words, exact_only, band, work.found, size)
            continue
        for matcher in range(STEM if exact_only else SYNONYM):
            link = work.stems.heads[words.stems[word]]
            while link:
                partner, link = np.int64(work.stems.links[link, 0]), work.stems.links[link, 1]
                if (ours[partner] == word) == (matcher == EXACT):
                    size = _add(work.found, size, band, (place, 1, partner, 1, matcher))
        for index in range(synsets.starts[word], 0 if exact_only else synsets.starts[word + 1]):
            link = work.synsets.heads[synsets.ids[index]]
            while link:
                partner, link = np.int64(work.synsets.links[link, 0]), work.synsets.links[link, 1]
                if ours[partner] != word:
                    work.is_synonym[partner] = synonyms = True
        for other in range(len(ours) if synonyms else 0):
            if work.is_synonym[other]:
                work.is_synonym[other] = False
                size = _add(work.found, size, band, (place, 1, other, 1, SYNONYM))
    return size


def _match_nearby(
    ours: np.ndarray,
    word: int,
    place: int,
    words: Words,
    exact_only: bool,
    band: tuple[int, int, int],
    found: np.ndarray,
    size: int,
) -> int:
    """The same for one word of the reference, by trying each of ours within the band."""
    middle, (ids, starts) = place * band[0] // band[1], words.synsets
    for matcher in range(STEM if exact_only else PARAPHRASE):
        for partner in range(max(0, middle - band[2]), min(len(ours), middle + band[2] + 1)):
            other = ours[partner]
            related = matcher != SYNONYM and words.stems[other] == words.stems[word]
            for index in range(starts[word], starts[word + 1] if matcher == SYNONYM else 0):
                for own in range(starts[other], starts[other + 1] if other != word else 0):
                    related |= ids[index] == ids[own]
            if related and (other == word) == (matcher == EXACT):
                size = _add(found, size, band, (place, 1, partner, 1, matcher))
    return size


def _match_phrases(
    corpus: Corpus,
    item: int,
    other: int,
    swapped: int,
    band: tuple[int, int, int],
    work: Matching,
    size: int,
) -> int:
    """Wherever one text rephrases a phrase of the reference, or if `swapped` of the candidate."""
    ours, theirs = corpus.candidates.phrases, corpus.references.phrases
    side, text = (corpus.candidates, item) if swapped else (corpus.references, other)
    table = corpus.in_references if swapped else corpus.in_candidates
    chains = work.their_phrases if swapped else work.our_phrases
    for source in range(side.starts[text], side.starts[text + 1]):
        phrase = side.phrases[source, PHRASE]
        if size == MOST_MATCHES:
            break
        for entry in range(table.starts[phrase], table.starts[phrase + 1]):
            link = chains.heads[np.uint32(table.ids[entry])]
            while link:
                target, link = np.int64(chains.links[link, 0]), chains.links[link, 1]
                our, their = (source, target) if swapped else (target, source)
                match = (
                    np.int64(theirs[their, FIRST]),
                    np.int64(theirs[their, SIZE]),
                    np.int64(ours[our, FIRST]),
                    np.int64(ours[our, SIZE]),
                    PARAPHRASE,
                )
                size = _add(work.found, size, band, match)
    return size
