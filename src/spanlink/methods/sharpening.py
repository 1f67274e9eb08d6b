"""A second look at the codes' width, once there is a tree. It was chosen with no knowledge of the top's thresholds."""

import math

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.search.scan import Rectangles, Scanner
from spanlink.space.codes.coder import Coder, Codes
from spanlink.space.codes.directions import distance_cost

_TRIAL_ROWS, _BATCH_ROWS = 1536, 2**16


def sharpened(run: Run, codes: Codes) -> Codes:
    coder = sharp_coder(run, codes.coder, codes.points)
    if coder is codes.coder:
        return codes
    # The rows are read in their stored order, as they may be on a disk.
    places = np.argsort(codes.points)
    table, errors = coder.blank(len(codes)), np.empty(len(codes), np.float32)
    for part in spans(len(codes), _BATCH_ROWS):
        batch = coder.encode(run.space, codes.points[places[part]], run.workers)
        table[places[part]], errors[places[part]] = batch.table, batch.errors
    return Codes(coder, table, codes.points, errors)


def sharp_coder(run: Run, coder: Coder, points: Array) -> Coder:
    """This coder, or a wider one if a trial scan shows that what passes its codes in vain costs more than the tiles."""
    if not coder.is_narrowed:
        return coder
    sample = run.rng.choice(points, min(_TRIAL_ROWS, len(points)), replace=False)
    order, rows = run.orders([sample])[0], np.arange(len(sample), dtype=np.int32)
    pairs = math.comb(len(sample), 2)
    while coder.is_narrowed:
        codes = coder.encode(run.space, sample, run.workers)
        scanner = Scanner(run.space, codes, order, run.demand.ceiling, run.workers.stop)
        trial = scanner.scan([Rectangles.single(rows, rows, rows)], len(rows), pairs, 8 * pairs)
        if (trial.measured - len(trial.pairs.weights)) * distance_cost(run.space.width) <= pairs * 4 * coder.words:
            break
        coder = coder.widened()
    return coder
