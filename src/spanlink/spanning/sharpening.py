"""A second look at the codes' width, once there is a tree. It was chosen with no knowledge of the top's thresholds."""

import math

import numpy as np

from spanlink.space.codes import Codes
from spanlink.space.directions import distance_cost
from spanlink.spanning.run import Run
from spanlink.spanning.scan import Rectangles, Scanner

_TRIAL = (2048, 512)  # rows and columns


def sharpened(run: Run, codes: Codes) -> Codes:
    """These codes, or wider ones if a trial scan shows that what passes them in vain costs more than their tiles."""
    while codes.coder.is_narrowed:
        sizes = (min(size, len(codes)) for size in _TRIAL)
        rows, columns = (np.sort(run.rng.choice(len(codes), size, replace=False)).astype(np.int32) for size in sizes)
        scanner = Scanner(run.space, codes, run.orders([codes.points])[0], run.demand.ceiling, run.workers.stop)
        pairs = math.prod(_TRIAL)
        trial = scanner.scan([Rectangles.single(rows, columns, columns)], len(columns), pairs, 8 * pairs)
        tile_cost = np.searchsorted(rows, columns).sum() * 4 * codes.coder.words
        if (trial.measured - len(trial.pairs.weights)) * distance_cost(run.space.width) <= tile_cost:
            break
        codes = codes.coder.widened().encode(run.space, codes.points, run.workers)
    return codes
