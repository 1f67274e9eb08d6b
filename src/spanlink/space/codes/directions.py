"""How many principal directions the codes of a Euclidean space keep, judged on a sample.

Tiles cost in proportion to the codes' width, and narrower codes let more pairs through. The choice affects only the
time, never a result.
"""

from collections.abc import Callable, Iterator

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.processors import available
from spanlink.space.codes.costs import coding_cost, key_cost
from spanlink.space.codes.steps import Dot

QUERIES = 256  # sampled rows that are compared with the rest of the sample
LEAST_WIDE = 24  # bytes. With a row's two terms, this and every 32 more fill whole half cache lines.
_TRIAL_COST, _DIRECTION_COST = 2**25, 4  # of trying a few sizes on the sample; for each term of the decomposition
_WORTH_NARROWING = 2 / 3
_WORTH_SHORTENING = 0.85  # the sample misses the nearest pairs, so it flatters short codes
_KEPT_SHARE = 0.9  # of a near pair's squared distance that wide codes keep, so that they rank and sift well
# Rounding to bytes that span 4 standard deviations moves two rows by this share of the typical radius, divided by the
# largest byte. The limits allow for the worst row, and the scale for the longest, which adds about half.
_ROUNDING_SHARE = 1.5 * 2 * 4 / 12**0.5


def most_directions(count: int, width: int) -> int:
    """How many directions are worth finding for ``count`` rows: 0 if that would cost more than full-width tiles."""
    return 0 if count < 16 * width else min(width, max(256, width // 2), 1024, count // 256)


def principal_directions(sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Orthonormal float64 columns that span nearly the sample's leading directions, strongest first."""
    sample = (sample - sample.mean(axis=0)).astype(np.float32)
    width = sample.shape[1]
    if 2 * count >= width:
        return np.linalg.eigh((sample.T @ sample).astype(np.float64))[1][:, ::-1][:, :count]
    basis = rng.standard_normal((width, count), np.float32)
    basis = np.linalg.qr((sample.T @ (sample @ basis)).astype(np.float64))[0]
    return basis @ principal_directions(sample @ basis.astype(np.float32), count, rng)


def repays(size: int, width: int, pairs_per_row: float) -> bool:
    """Whether projecting rows to codes of so many bytes costs less than it saves in tiles.

    Any projection ranks pairs less well, so it must save a good part of the width.
    """
    return size <= _WORTH_NARROWING * width and coding_cost(width, size) < pairs_per_row * (
        Dot.cost(-(-width // 4)) - Dot.cost(size // 4)
    )


def is_worth_a_trial(count: int, width: int, cost_per_row: float) -> bool:
    """Whether a search costs several times as much as finding directions, trying them, and coding the rows again."""
    trial = _TRIAL_COST + _DIRECTION_COST * most_directions(count, width) * width * max(width, 256)
    return count * cost_per_row > 4 * (trial + count * coding_cost(width, 0))


def wide_size(sample: Array, directions: Array) -> int:
    """The fewest bytes that keep most of a near pair's distance, or 0 if the directions are too few for that."""
    queries, rows = np.split(sample.astype(np.float32), [min(QUERIES, len(sample) // 2)])
    differences = queries - rows[(_squares(rows) - 2 * queries @ rows.T).argmin(axis=1)]
    kept = np.cumsum((differences @ directions.astype(np.float32)) ** 2, axis=1)
    is_enough = (kept >= _KEPT_SHARE * _squares(differences)[:, None]).mean(axis=0) >= 0.5
    return next((size for size in range(LEAST_WIDE, directions.shape[1] + 2, 32) if is_enough[size - 2]), 0)


def short_size(
    queries: Array,
    radii: Array,
    sample: Array,
    directions: Array,
    pairs_per_row: float,
    wide_words: int,
    tile_cost: Callable[[int], float],
) -> int:
    """The bytes of the short codes that cost least, for queries with these radii; 0 if wide codes alone cost less.

    Codes of a size keep one direction fewer, and the remainder. A size above the rows' width keeps every coordinate.
    """
    queries, sample, width = queries.astype(np.float32), sample.astype(np.float32), sample.shape[1]
    lengths, wide = (_squares(queries), _squares(sample)), Dot.cost(wide_words)
    rounding = _ROUNDING_SHARE / available()[0].largest_code * np.sqrt(np.median(lengths[1]))
    reach = ((radii + rounding) ** 2).astype(np.float32)

    def passing(first: Array, second: Array) -> Array:
        products = first @ second.T
        products -= lengths[1] / 2
        return np.count_nonzero(products > ((lengths[0] - reach) / 2)[:, None], axis=1) / len(second)

    unavoidable, sides = passing(queries, sample), [part @ directions.astype(np.float32) for part in (queries, sample)]
    whole = -(-width // 4)
    costs = {0: _WORTH_SHORTENING * wide, 4 * whole + 4: tile_cost(whole) + coding_cost(width, 0) / pairs_per_row}
    for size in _sizes(min(directions.shape[1] + 1, width)):
        if tile_cost(size // 4) >= min(costs.values()):
            break
        parts = [side[:, : size - 1] for side in sides]
        remainders = (
            np.sqrt(np.maximum(whole - _squares(part), 0)) for whole, part in zip(lengths, parts, strict=True)
        )
        in_vain = passing(*map(np.column_stack, zip(parts, remainders, strict=True))) - unavoidable
        # A query that passes too many pairs moves on to the wide codes.
        each = np.minimum(tile_cost(size // 4) + in_vain * key_cost(wide_words), 1.25 * wide)
        costs[size] = float(each.mean()) + coding_cost(width, size) / pairs_per_row
    return min(costs, key=costs.__getitem__)


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _sizes(most: int) -> Iterator[int]:
    """Whole words, about a fifth apart."""
    words = 2
    while 4 * words <= most:
        yield 4 * words
        words += 1 + words // 5
