"""Choosing which matches to keep: METEOR's beam search, quirks included.

Two quirks decide many alignments, and so are kept. Gains are whole numbers, so a one-word stem or
synonym match gains nothing. And a match's distance is charged to the siblings that follow it,
not to itself.
"""

import numpy as np

from parascribe.metrics.ids import kernel
from parascribe.metrics.meteor.matches import (
    CANDIDATE_LENGTH,
    CANDIDATE_START,
    EXACT,
    LENGTH,
    MATCHER,
    START,
)

BEAM = 40
# A path's rank is one integer, lower being better: less gain, then chunks, then distance.
_CHUNK = 1 << 32
_GAIN = 1 << 48
_SKIP, _CARRY = -1, -2


@kernel
def align(matches: np.ndarray, starts: np.ndarray, candidate_length: int) -> np.ndarray:
    """The indices of the chosen matches, last first."""
    positions = len(starts) - 1
    fixed = _fixed_matches(matches, positions, candidate_length)
    gains = np.empty(len(matches), np.int64)
    for match in range(len(matches)):
        halves = matches[match, LENGTH] // 2 + matches[match, CANDIDATE_LENGTH] // 2
        gains[match] = _GAIN * (2 if matches[match, MATCHER] == EXACT else halves)
    # A path, now and next: its rank, where its phrase ends in the reference, where its open chunk
    # ends in the candidate (or -1), and one bit for each candidate word that it has used.
    paths = np.zeros((2, BEAM, 4 + candidate_length // 64), np.int64)
    paths[0, 0, 2] = -1
    parents = np.empty((positions, BEAM), np.int32)
    taken = np.empty((positions, BEAM), np.int32)
    ranks = np.empty(BEAM, np.int64)
    count = 1
    for place in range(positions):
        now, size, most = place % 2, 0, 0
        for match in range(starts[place], starts[place + 1]):
            most = max(most, gains[match])
        for path in range(count):
            rank, chunk_end = paths[now, path, 0], paths[now, path, 2]
            if size == BEAM and rank - most >= ranks[BEAM - 1]:
                break  # paths are in order, so no later one has a child that would be kept
            inside = place < paths[now, path, 1]
            last = starts[place] if inside else starts[place + 1]
            # Each match at this position in turn, and finally taking none.
            for choice in range(starts[place], last + 1):
                match, child = choice, rank
                if choice == last:
                    if not inside and last > starts[place] and fixed[last - 1]:
                        break
                    match = _CARRY if inside else _SKIP
                    if not inside and chunk_end >= 0:
                        child += _CHUNK
                else:
                    first, length = (
                        matches[match, CANDIDATE_START],
                        matches[match, CANDIDATE_LENGTH],
                    )
                    used = 0
                    for word in range(first, first + length):
                        used |= (paths[now, path, 3 + (word >> 6)] >> (word & 63)) & 1
                    if used:
                        continue
                    child -= gains[match]
                    if chunk_end >= 0 and chunk_end != first:
                        child += _CHUNK
                    if fixed[match]:
                        child += abs(place - first)
                    else:
                        rank += abs(place - first)
                # Keep the best BEAM children, the earlier winning a tie.
                if size == BEAM and child >= ranks[BEAM - 1]:
                    continue
                size = min(size + 1, BEAM)
                slot = size - 1
                while slot > 0 and ranks[slot - 1] > child:
                    ranks[slot] = ranks[slot - 1]
                    parents[place, slot] = parents[place, slot - 1]
                    taken[place, slot] = taken[place, slot - 1]
                    slot -= 1
                ranks[slot], parents[place, slot], taken[place, slot] = child, path, match
        count, later = size, 1 - now
        for path in range(count):
            for column in range(1, paths.shape[2]):
                paths[later, path, column] = paths[now, parents[place, path], column]
            paths[later, path, 0], match = ranks[path], taken[place, path]
            if match == _SKIP:
                paths[later, path, 2] = -1
            elif match != _CARRY:
                first, length = matches[match, CANDIDATE_START], matches[match, CANDIDATE_LENGTH]
                paths[later, path, 1] = place + matches[match, LENGTH]
                paths[later, path, 2] = first + length
                for word in range(first, first + length):
                    paths[later, path, 3 + (word >> 6)] |= 1 << (word & 63)

    best, best_rank = 0, 0
    for path in range(count):
        rank = paths[positions % 2, path, 0] + _CHUNK * (paths[positions % 2, path, 2] >= 0)
        if path == 0 or rank < best_rank:
            best, best_rank = path, rank
    chosen, size = np.empty(positions, np.int64), 0
    for place in range(positions - 1, -1, -1):
        if taken[place, best] >= 0:
            chosen[size] = taken[place, best]
            size += 1
        best = parents[place, best]
    return chosen[:size]


@kernel
def _fixed_matches(matches: np.ndarray, positions: int, candidate_length: int) -> np.ndarray:
    """Which matches share no word with any other. Every path takes these."""
    covers = np.zeros(positions + candidate_length, np.int64)  # reference words, then candidate's
    fixed = np.ones(len(matches), np.bool_)
    for checking in (False, True):
        for match in range(len(matches)):
            for first, length in (
                (matches[match, START], matches[match, LENGTH]),
                (positions + matches[match, CANDIDATE_START], matches[match, CANDIDATE_LENGTH]),
            ):
                for word in range(first, first + length):
                    if not checking:
                        covers[word] += 1
                    elif covers[word] > 1:
                        fixed[match] = False
    return fixed
