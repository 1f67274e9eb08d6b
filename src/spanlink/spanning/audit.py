"""The audit: scan a random sample of rows against all rows, and count those that the tree gets wrong."""

from dataclasses import dataclass

import numpy as np

from spanlink.kernels.compile import Array
from spanlink.kernels.workers import spans
from spanlink.space.codes import Codes
from spanlink.spanning.run import Run
from spanlink.spanning.scan import Outcome, Rectangles, Scanner
from spanlink.spanning.verify import scan_room
from spanlink.tree.dendrogram import LeafOrder
from spanlink.tree.fold import Edges

_SAMPLED_COLUMNS, _OTHER_COLUMNS = 256, 2**15  # of a unit


@dataclass(frozen=True)
class Audit:
    """An estimate from a sample. It bounds neither the worst height nor any cut.

    A pair *violates* the tree if it is closer than the height at which the tree joins it. The error of such a pair is
    the share by which that height would fall.

    Attributes
    ----------
    sampled, violating : int
        Rows drawn without replacement, and those among them that are in a violating pair.
    share, low, high : float
        The estimated share of all rows that are in a violating pair, and its Clopper-Pearson interval.
    median_error, largest_error : float
        Over the violating rows, of the worst pair seen for each. 0 if there is none.
    """

    sampled: int
    violating: int
    share: float
    low: float
    high: float
    confidence: float
    median_error: float
    largest_error: float

    def __str__(self) -> str:
        errors = f" Their joins are too high by a median of {self.median_error:.2%}, and at most {self.largest_error:.2%}."
        return (
            f"{self.violating:,} of {self.sampled:,} sampled rows have a closer pair than the tree allows: "
            f"{self.share:.2%} ({self.confidence:.4g} confidence interval: {self.low:.2%} to {self.high:.2%})."
            f"{errors if self.violating else ''} This is a sample: it bounds neither the worst height nor any cut."
        )


def audit(run: Run, order: LeafOrder, sample_size: int, confidence: float) -> Audit:
    """``order`` is the audited tree's, over the run's points; pairs past the run's ceiling are not judged."""
    space = run.space
    sampled = space.point_of[run.rng.choice(space.n_rows, min(sample_size, space.n_rows), replace=False)]
    errors = _worst_errors(run, run.encode(), order, np.unique(sampled))[sampled]
    seen, count = errors[errors > 0], len(sampled)
    share = len(seen) / count
    low, high = (share, share) if count == space.n_rows else _interval(len(seen), count, confidence)
    sizes = (float(np.median(seen)), float(seen.max())) if len(seen) else (0.0, 0.0)
    return Audit(count, len(seen), share, low, high, confidence, *sizes)


def _worst_errors(run: Run, codes: Codes, order: LeafOrder, points: Array) -> Array:
    scanner = Scanner(run.space, codes, order, run.demand.ceiling, run.workers.stop)
    everyone, positions, errors = np.arange(len(codes), dtype=np.int32), order.positions(), np.zeros(len(codes))
    # A pair is found from its later end, so the sample is scanned once as columns and once as rows.
    sample = np.sort(positions[points])
    units = [(everyone, sample[part]) for part in spans(len(sample), _SAMPLED_COLUMNS)]
    units += [(sample, everyone[part]) for part in spans(len(everyone), _OTHER_COLUMNS)]
    room = scan_room(run)

    def scan(unit: tuple[Array, Array]) -> Outcome:
        rows, columns = unit
        return scanner.scan([Rectangles.single(rows, columns, columns)], len(columns), room)

    run.workers.progress.stage("auditing", len(units))
    while units:
        unfinished = []
        for unit, outcome in zip(units, run.workers.map(scan, units), strict=True):
            _note_errors(run, order, outcome.pairs, errors)
            run.workers.progress.advance(outcome.is_complete)
            if not outcome.is_complete:
                # Go on without the sampled rows that are already known to violate.
                rows, columns = unit
                is_open = errors[order.leaves] == 0
                unfinished.append((rows, columns[is_open[columns]]) if rows is everyone else (rows[is_open[rows]], columns))
                room += room * (sum(map(len, unfinished[-1])) == len(rows) + len(columns))
        units = unfinished
    return errors


def _note_errors(run: Run, order: LeafOrder, pairs: Edges, errors: Array) -> None:
    if len(pairs.weights):
        first, second = pairs.ends.T
        weights = np.maximum(pairs.weights, run.forest.cores[pairs.ends].max(axis=1))
        shares = np.where(weights <= run.demand.ceiling, 1 - weights / order.cophenetic(first, second), 0)
        np.maximum.at(errors, first, shares)
        np.maximum.at(errors, second, shares)


def _interval(hits: int, count: int, confidence: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(hits, count - hits + 1, tail)) if hits else 0.0
    return low, float(betaincinv(hits + 1, count - hits, 1 - tail)) if hits < count else 1.0
