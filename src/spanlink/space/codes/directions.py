"""Which principal directions the codes of a Euclidean space keep, judged on a sample.

Tiles cost in proportion to the codes' width; narrower codes let more pairs through to the true distance. The choice
affects only the time, never a result.
"""

import numpy as np

from spanlink.runtime.compile import Array

# Costs, in byte products of a tile (128 a cycle). A true distance waits some 100 cycles for memory, then takes
# half a cycle a column; a float64 matrix product does 16 products a cycle.
_DISTANCE_COST, _DISTANCE_COST_PER_COLUMN, _PROJECTION_COST = 128 * 100, 64, 8
# Rounding to bytes that span 4 standard deviations moves each row by 4 / 127 / sqrt(12) of the typical radius.
_ROUNDING_SHARE = 2 * 4 / 127 / 12**0.5
LEAST_DIRECTIONS = 23  # with the remainder and the two terms, half a cache line
_QUERIES, _NEAR = 192, 12
_LEAST_SHARE = 0.6  # of a near pair's squared distance that codes must keep, or they rank neighbours badly
_FULL_WIDTH_FAVOUR = 0.8  # the estimate for narrow codes errs on the low side, so a small saving is not worth the risk


def distance_cost(width: int) -> int:
    return _DISTANCE_COST + _DISTANCE_COST_PER_COLUMN * width


def most_directions(count: int, width: int) -> int:
    """How many directions are worth finding for ``count`` rows: 0 if that would cost more than full-width tiles."""
    return 0 if count < 32 * width else min(width, max(384, width // 2), 1024, count // 256)


def principal_directions(sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Orthonormal float64 columns that span nearly the sample's leading directions, strongest first."""
    sample = (sample - sample.mean(axis=0)).astype(np.float32)
    width = sample.shape[1]
    if 4 * count >= 3 * width:
        return np.linalg.eigh((sample.T @ sample).astype(np.float64))[1][:, ::-1][:, :count]
    basis = rng.standard_normal((width, count), np.float32)
    basis = np.linalg.qr((sample.T @ (sample @ basis)).astype(np.float64))[0]
    return basis @ principal_directions(sample @ basis.astype(np.float32), count, rng)


def best_count(sample: Array, directions: Array, pairs_per_row: float, ceiling: float, rows: int) -> int:
    """The cheapest number of directions to keep, or 0 to keep every coordinate. ``sample`` is a held-out one.

    It measures the share of the sample's pairs that would pass the filter, at the distance that each query's nearest
    neighbours are expected to have among all the rows.
    """
    sample = sample.astype(np.float32)
    width = sample.shape[1]
    norms = np.einsum("ij,ij->i", sample, sample)
    squared = norms[:_QUERIES, None] + norms[_QUERIES:] - 2 * sample[:_QUERIES] @ sample[_QUERIES:].T
    nearest = _expected_nearest(squared, rows)
    reach = (np.minimum(nearest, ceiling) + _ROUNDING_SHARE * np.sqrt(norms.mean()))[:, None] ** 2

    def cost(kept: int, bounds: Array) -> float:
        passing = np.count_nonzero(bounds < reach) / bounds.size * rows / 2
        return kept * pairs_per_row + passing * distance_cost(width)

    costs = {0: _FULL_WIDTH_FAVOUR * cost(width, squared)}
    closest = np.arange(_QUERIES), squared.argmin(axis=1)
    wanted = np.minimum(squared[closest], ceiling**2)
    projected = sample @ directions.astype(np.float32)
    for code_bytes in _widths(min(directions.shape[1] + 1, width - 1)):
        part = projected[:, : code_bytes - 1]
        part = np.column_stack([part, np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", part, part), 0))])
        bounds = norms[:_QUERIES, None] + norms[_QUERIES:] - 2 * part[:_QUERIES] @ part[_QUERIES:].T
        if np.count_nonzero(bounds[closest] >= _LEAST_SHARE * wanted) >= _QUERIES / 2:
            costs[code_bytes - 1] = cost(code_bytes, bounds) + _PROJECTION_COST * width * code_bytes
            if costs[code_bytes - 1] > min(spent for kept, spent in costs.items() if kept):
                break  # past the cheapest
    return min(costs, key=costs.__getitem__)


def _expected_nearest(squared: Array, rows: int) -> Array:
    """Scale each query's distances within the sample to all rows, by Hill's estimate of the local dimension."""
    near = np.sqrt(np.maximum(np.sort(np.partition(squared, _NEAR, axis=1)[:, :_NEAR], axis=1), 1e-30))
    inverse_dimension = np.median(np.log(near[:, -1:] / near[:, :-1]).mean(axis=1))
    # A tree edge, and more so a drafted one, is about as long as the distance to the second or third neighbour.
    return near[:, 2] * (squared.shape[1] / rows) ** inverse_dimension


def wider_count(kept: int, available: int, width: int) -> int:
    """The next number of directions to try after ``kept`` has proved too few, or 0 to keep every coordinate."""
    wider = [size for size in _widths(available + 1) if 1.5 * kept <= size <= _FULL_WIDTH_FAVOUR * width]
    return wider[0] - 1 if wider else 0


def _widths(most: int) -> list[int]:
    """Widths that fill whole half cache lines together with a row's two terms, at most a fifth apart when large."""
    widths, halves = [], 1
    while 32 * halves - 8 <= most:
        widths.append(32 * halves - 8)
        halves += 1 + halves // 8
    return widths
