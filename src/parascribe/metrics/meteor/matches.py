"""Listing every possible match between a candidate and a reference, in METEOR's order."""

import numpy as np

from parascribe.metrics.ids import find, kernel, mix
from parascribe.metrics.meteor.paraphrases import LONGEST_PHRASE, Paraphrases
from parascribe.metrics.meteor.words import Words

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
# The columns of a match.
START, LENGTH, CANDIDATE_START, CANDIDATE_LENGTH, MATCHER = range(5)
Match = tuple[int, int, int, int, int]
_FILTER_SIZE = 1 << 12
# Texts that repeat a few words have matches by the square of their length. Past this many, only
# words at about the same place in both may match.
MOST_MATCHES = 1_000_000


@kernel
def list_matches(
    candidate: np.ndarray, reference: np.ndarray, words: Words, table: Paraphrases
) -> tuple[np.ndarray, np.ndarray]:
    """Matches (M, 5), and where those of each reference position start among them."""
    reach = np.int64(len(candidate))
    found = _find(candidate, reference, words, table, reach)
    while len(found) > MOST_MATCHES and reach > 0:
        reach //= 4
        found = _find(candidate, reference, words, table, reach)

    # A stable counting sort by reference position.
    starts = np.zeros(len(reference) + 2, np.int64)
    for entry in found:
        starts[entry[START] + 2] += 1
    for place in range(len(reference)):
        starts[place + 2] += starts[place + 1]
    matches = np.empty((len(found), 5), np.int64)
    for entry in found:
        for column in range(5):
            matches[starts[entry[START] + 1], column] = entry[column]
        starts[entry[START] + 1] += 1
    return matches, starts[:-1]


@kernel
def _find(
    candidate: np.ndarray, reference: np.ndarray, words: Words, table: Paraphrases, reach: int
) -> list[Match]:
    """The matches within `reach` words of the diagonal; or, once there are too many, some."""
    found = [(0, 0, 0, 0, 0) for _ in range(0)]
    # The candidate's positions that each of the reference's may match: from, and up to.
    band = np.empty((len(reference), 2), np.int64)
    identical = len(candidate) == len(reference)
    for place in range(len(reference)):
        middle = place * len(candidate) // len(reference)
        band[place, 0] = max(0, middle - reach)
        band[place, 1] = min(len(candidate), middle + reach + 1)
    most = MOST_MATCHES if reach else 1 << 62
    for place in range(len(reference)):
        identical = identical and candidate[place] == reference[place]
        for other in range(band[place, 0], band[place, 1]):
            if reference[place] == candidate[other]:
                found.append((place, 1, other, 1, EXACT))
        if len(found) > most:
            return found
    if not identical:
        _match_related_words(candidate, reference, words, band, most, found)
        ours, theirs = _phrases(candidate, words, table), _phrases(reference, words, table)
        for sources, others, swapped in ((theirs, ours, False), (ours, theirs, True)):
            _match_paraphrases(sources, others, swapped, table, band, most, found)
    return found


@kernel
def _match_related_words(
    candidate: np.ndarray,
    reference: np.ndarray,
    words: Words,
    band: np.ndarray,
    most: int,
    found: list[Match],
) -> None:
    stems, synsets, bounds = words.stems, words.synsets, words.synset_starts
    # The candidate's synsets as chains, by their low bits: (synset, position, next in the chain).
    size = 0
    for word in candidate:
        size += bounds[word + 1] - bounds[word]
    first, links = np.full(_FILTER_SIZE, -1, np.int32), np.empty((size, 3), np.int64)
    for other, word in enumerate(candidate):
        for index in range(bounds[word], bounds[word + 1]):
            size, slot = size - 1, synsets[index] & (_FILTER_SIZE - 1)
            links[size, 0], links[size, 1], links[size, 2] = synsets[index], other, first[slot]
            first[slot] = size
    our_stems, shared_with = stems[candidate], np.full(len(candidate), -1)
    for place, word in enumerate(reference):
        if len(found) > most:
            return
        stem, kin, synonyms, (low, high) = stems[word], 0, 0, band[place]
        for other in range(low, high):
            kin += (our_stems[other] == stem) & (candidate[other] != word)
        for index in range(bounds[word], bounds[word + 1]):
            link = np.int64(first[synsets[index] & (_FILTER_SIZE - 1)])
            while link >= 0:
                if links[link, 0] == synsets[index] and candidate[links[link, 1]] != word:
                    shared_with[links[link, 1]] = place
                    synonyms += 1
                link = links[link, 2]
        for other in range(low, high if kin else 0):
            if our_stems[other] == stem and candidate[other] != word:
                found.append((place, 1, other, 1, STEM))
        for other in range(low, high if synonyms else 0):
            if shared_with[other] == place:
                found.append((place, 1, other, 1, SYNONYM))


@kernel
def _phrases(text: np.ndarray, words: Words, table: Paraphrases) -> list[tuple[int, int, int]]:
    """The table's phrases in a text, as (phrase, start, length), by start and then length."""
    found = [(0, 0, 0) for _ in range(0)]
    hashes, phrases = words.hashes, table.phrases
    for start in range(len(text)):
        key = np.uint64(0)
        for length in range(1, min(LONGEST_PHRASE, len(text) - start) + 1):
            key = mix(key, hashes[text[start + length - 1]])
            phrase = find(phrases, key)
            if phrase < 0:
                break
            found.append((phrase, start, length))
    return found


@kernel
def _match_paraphrases(
    sources: list[tuple[int, int, int]],
    others: list[tuple[int, int, int]],
    swapped: bool,
    table: Paraphrases,
    band: np.ndarray,
    most: int,
    found: list[Match],
) -> None:
    """Wherever the other text rephrases a source. Sources are the reference's, unless `swapped`."""
    targets, starts = table.targets, table.starts
    first = np.full(_FILTER_SIZE, -1, np.int32)  # chains of `others`, by a phrase's low bits
    following = np.empty(len(others), np.int32)
    for index in range(len(others) - 1, -1, -1):
        slot = others[index][0] % _FILTER_SIZE
        following[index], first[slot] = first[slot], index
    for source in sources:
        if len(found) > most:
            return
        phrase = source[0]
        for entry in range(starts[phrase], starts[phrase + 1]):
            index = first[targets[entry] & (_FILTER_SIZE - 1)]
            while index >= 0:
                if others[index][0] == targets[entry]:
                    theirs, ours = (others[index], source) if swapped else (source, others[index])
                    if band[theirs[1], 0] <= ours[1] < band[theirs[1], 1]:
                        found.append((theirs[1], theirs[2], ours[1], ours[2], PARAPHRASE))
                index = following[index]
