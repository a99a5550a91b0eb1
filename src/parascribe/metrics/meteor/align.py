"""Choosing which matches to keep: METEOR's beam search, quirks included.

Two quirks decide many alignments, and so are kept. Gains are whole numbers, so a one-word stem or
synonym match gains nothing. And a match's distance is charged to the siblings that follow it,
not to itself.
"""

from typing import NamedTuple

import numpy as np

from parascribe.metrics.meteor.matches import (
    CANDIDATE_LENGTH,
    CANDIDATE_START,
    EXACT,
    LENGTH,
    MATCHER,
    MOST_MATCHES,
    START,
)

BEAM = 40
# A path's rank is one integer, lower being better: less gain, then chunks, then distance.
_CHUNK = 1 << 32
_GAIN = 1 << 48
_SKIP, _CARRY = -1, -2
_PARENT_BITS = 6
# A path is its rank, where its phrase ends in the reference, where its open chunk ends in the
# candidate (or -1), and then one bit for each candidate word that it has used.
_RANK, _PHRASE_END, _CHUNK_END, _USED = range(4)


class Beam(NamedTuple):
    """One thread's working memory."""

    paths: np.ndarray  # (2, columns, BEAM): now and next
    ranks: np.ndarray  # of the children kept so far
    steps: np.ndarray  # (positions, BEAM): each child's match, above the bits of its parent
    covers: np.ndarray  # how many matches each word is in: the reference's, then the candidate's
    gains: np.ndarray  # for each match
    chosen: np.ndarray


def room_to_align(longest_candidate: int, longest_reference: int) -> Beam:
    return Beam(
        np.empty((2, _USED + 1 + longest_candidate // 64, BEAM), np.int64),
        np.empty(BEAM, np.int64),
        np.empty((longest_reference, BEAM), np.int64),
        np.empty(longest_reference + longest_candidate, np.int64),
        np.empty(MOST_MATCHES, np.int64),
        np.empty(longest_reference, np.int64),
    )


def align(matches: np.ndarray, starts: np.ndarray, candidate_length: int, beam: Beam) -> int:
    """Put the indices of the chosen matches in `beam.chosen`, last first. Returns how many."""
    positions, columns = len(starts) - 1, _USED + 1 + (candidate_length >> 6)
    _count_covers(matches, positions, candidate_length, beam.covers)
    for column in range(columns):
        beam.paths[0, column, 0] = -1 if column == _CHUNK_END else 0
    count = 1
    for place in range(positions):
        now, later, steps = beam.paths[place & 1], beam.paths[~place & 1], beam.steps[place]
        own = matches[starts[place] : starts[place + 1]]
        fixed = len(own) == 1 and _is_alone(own[0], positions, beam.covers)
        count = _branch(now, count, place, own, fixed, beam.gains, beam.ranks, steps)
        for path in range(count):
            parent, match = steps[path] & ((1 << _PARENT_BITS) - 1), steps[path] >> _PARENT_BITS
            later[_RANK, path], later[_PHRASE_END, path] = (
                beam.ranks[path],
                now[_PHRASE_END, parent],
            )
            later[_CHUNK_END, path] = now[_CHUNK_END, parent] if match == _CARRY else -1
            for column in range(_USED, columns):
                later[column, path] = now[column, parent]
            if match >= 0:
                first, length = own[match, CANDIDATE_START], own[match, CANDIDATE_LENGTH]
                later[_PHRASE_END, path] = place + own[match, LENGTH]
                later[_CHUNK_END, path] = first + length
                for word in range(first, first + length):
                    later[_USED + (word >> 6), path] |= 1 << (word & 63)

    best, best_rank, size, ends = 0, 0, 0, beam.paths[positions & 1]
    for path in range(count):
        rank = ends[_RANK, path] + _CHUNK * (ends[_CHUNK_END, path] >= 0)
        if path == 0 or rank < best_rank:
            best, best_rank = path, rank
    for place in range(positions - 1, -1, -1):
        step = beam.steps[place, best]
        if step >= 0:
            beam.chosen[size] = starts[place] + (step >> _PARENT_BITS)
            size += 1
        best = step & ((1 << _PARENT_BITS) - 1)
    return size


def _branch(
    paths: np.ndarray,
    count: int,
    place: int,
    matches: np.ndarray,
    fixed: bool,
    gains: np.ndarray,
    ranks: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Keep the best children of the paths: one for each free match here, and one that takes none.

    A `fixed` match shares no word with any other, and every path takes it.
    """
    size = most = 0
    for match in range(len(matches)):
        halves = (matches[match, LENGTH] >> 1) + (matches[match, CANDIDATE_LENGTH] >> 1)
        gains[match] = _GAIN * (2 if matches[match, MATCHER] == EXACT else halves)
        most = max(most, gains[match])
    for path in range(count):
        rank, chunk_end = paths[_RANK, path], paths[_CHUNK_END, path]
        if size == BEAM and rank - most >= ranks[BEAM - 1]:
            break  # paths are in order, so no later one has a child that would be kept
        if place < paths[_PHRASE_END, path]:
            size = _keep(ranks, steps, size, rank, _CARRY << _PARENT_BITS | path)
            continue
        for match in range(len(matches)):
            first, used = matches[match, CANDIDATE_START], 0
            for word in range(first, first + matches[match, CANDIDATE_LENGTH]):
                used |= paths[_USED + (word >> 6), path] >> (word & 63)
            if not used & 1:
                child = rank - gains[match] + _CHUNK * ((chunk_end >= 0) & (chunk_end != first))
                child += fixed * abs(place - first)
                size = _keep(ranks, steps, size, child, match << _PARENT_BITS | path)
                rank += abs(place - first)
        if not fixed:
            child = rank + _CHUNK * (chunk_end >= 0)
            size = _keep(ranks, steps, size, child, _SKIP << _PARENT_BITS | path)
    return size


def _keep(ranks: np.ndarray, steps: np.ndarray, size: int, rank: int, step: int) -> int:
    """Insert a child among the best BEAM, the earlier winning a tie."""
    if size == BEAM and rank >= ranks[BEAM - 1]:
        return size
    slot = min(size, BEAM - 1)
    while slot > 0 and ranks[slot - 1] > rank:
        ranks[slot], steps[slot] = ranks[slot - 1], steps[slot - 1]
        slot -= 1
    ranks[slot], steps[slot] = rank, step
    return min(size + 1, BEAM)


def _count_covers(
    matches: np.ndarray, positions: int, candidate_length: int, covers: np.ndarray
) -> None:
    for word in range(positions + candidate_length):
        covers[word] = 0
    for match in range(len(matches)):
        for word in range(matches[match, LENGTH]):
            covers[matches[match, START] + word] += 1
        for word in range(matches[match, CANDIDATE_LENGTH]):
            covers[positions + matches[match, CANDIDATE_START] + word] += 1


def _is_alone(match: np.ndarray, positions: int, covers: np.ndarray) -> bool:
    alone = True
    for word in range(match[LENGTH]):
        alone &= covers[match[START] + word] == 1
    for word in range(match[CANDIDATE_LENGTH]):
        alone &= covers[positions + match[CANDIDATE_START] + word] == 1
    return alone
