"""Which principal directions the codes of a Euclidean space keep, judged on a sample.

Tiles cost in proportion to the codes' width; narrower codes let more pairs through to the true distance. The choice
affects only the time, never a result.
"""

import numpy as np

from spanlink.kernels.compile import Array

# Costs, in byte products of a tile (128 a cycle). A true distance waits some 100 cycles for memory, then takes
# half a cycle a column; a float64 matrix product does 16 products a cycle.
_DISTANCE_COST, _DISTANCE_COST_PER_COLUMN, _PROJECTION_COST = 128 * 100, 64, 8
# Rounding to bytes that span 4 standard deviations moves each row by 4 / 127 / sqrt(12) of the typical radius.
_ROUNDING_SHARE = 2 * 4 / 127 / 12**0.5
_QUERIES = 192


def most_directions(count: int, width: int) -> int:
    """How many directions are worth finding for ``count`` rows: 0 if that would cost more than full-width tiles."""
    return 0 if count < 32 * width else min(width, max(384, width // 2), 1024, count // 128)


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

    It counts the pairs that would pass the filter at each query's nearest distance within the sample. Taking that
    count for the whole data assumes that neighbourhoods look alike at both scales.
    """
    sample = sample.astype(np.float32)
    width = sample.shape[1]
    norms = np.einsum("ij,ij->i", sample, sample)
    squared = norms[:_QUERIES, None] + norms[_QUERIES:] - 2 * sample[:_QUERIES] @ sample[_QUERIES:].T
    nearest = np.sqrt(np.maximum(squared.min(axis=1), 0))
    reach = (np.minimum(nearest, ceiling) + _ROUNDING_SHARE * np.sqrt(norms.mean()))[:, None] ** 2
    # Under a ceiling the threshold does not shrink as rows are added, so what passes grows with the pairs compared.
    weights = np.where(nearest > ceiling, max(1.0, min(pairs_per_row, rows) / len(sample)), 1.0)

    def cost(kept: int, bounds: Array) -> float:
        passing = (np.count_nonzero(bounds < reach, axis=1) * weights).mean()
        return kept * pairs_per_row + passing * (_DISTANCE_COST + _DISTANCE_COST_PER_COLUMN * width)

    costs = {0: cost(width, squared)}
    projected = sample @ directions.astype(np.float32)
    for code_bytes in _widths(min(directions.shape[1] + 1, width - 1)):
        part = projected[:, : code_bytes - 1]
        part = np.column_stack([part, np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", part, part), 0))])
        bounds = norms[:_QUERIES, None] + norms[_QUERIES:] - 2 * part[:_QUERIES] @ part[_QUERIES:].T
        costs[code_bytes - 1] = cost(code_bytes, bounds) + _PROJECTION_COST * width * code_bytes
    return min(costs, key=costs.__getitem__)


def _widths(most: int) -> list[int]:
    """Widths that fill whole half cache lines together with a row's two terms, at most a fifth apart when large."""
    widths, halves = [], 1
    while 32 * halves - 8 <= most:
        widths.append(32 * halves - 8)
        halves += 1 + halves // 8
    return widths
