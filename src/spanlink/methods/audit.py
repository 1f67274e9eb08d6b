"""The audit: scan a random sample of rows against all rows, and count those that the tree gets wrong."""

from dataclasses import dataclass, replace

import numpy as np

from spanlink.methods.run import Run
from spanlink.methods.verify import scan_room
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.search.scan import Outcome, Rectangles, Scanner
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder, leaf_order
from spanlink.tree.fold import Edges

_ROUNDING = 1e-13  # a tree from another processor has summed its distances in another order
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
        errors = (
            f" Their joins are too high by a median of {self.median_error:.2%}, and at most {self.largest_error:.2%}."
        )
        return (
            f"{self.violating:,} of {self.sampled:,} sampled rows have a closer pair than the tree allows: "
            f"{self.share:.2%} ({100 * self.confidence:.4g}% confidence interval: {self.low:.2%} to {self.high:.2%})."
            f"{errors if self.violating else ''} This is a sample: it bounds neither the worst height nor any cut."
        )


def audit(run: Run, tree: Edges, sample_size: int, confidence: float) -> Audit:
    """Audit a forest over the run's rows. Pairs past the run's ceiling are not judged."""
    space = run.space
    tree = Edges(space.point_of[tree.ends], tree.weights)
    tree = tree.pick(tree.ends[:, 0] != tree.ends[:, 1])
    run.demand = replace(run.demand, pairs_per_row=0)  # too few to repay narrowing or rotating the codes
    sampled = space.point_of[run.rng.choice(space.n_rows, min(sample_size, space.n_rows), replace=False)]
    errors = _worst_errors(run, run.encode(), tree, np.unique(sampled))[sampled]
    space.check()
    seen, count = errors[errors > 0], len(sampled)
    share = len(seen) / count
    low, high = (share, share) if count == space.n_rows else _interval(len(seen), count, confidence)
    sizes = (float(np.median(seen)), float(seen.max())) if len(seen) else (0.0, 0.0)
    return Audit(count, len(seen), share, low, high, confidence, *sizes)


def _worst_errors(run: Run, codes: Codes, tree: Edges, points: Array) -> Array:
    order = leaf_order(tree, len(codes))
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
        unfinished, outcomes = [], []
        for outcome in run.workers.map(scan, units):
            outcomes.append(outcome)
            run.workers.progress.advance(outcome.is_complete)
        ends, weights = Edges.join([outcome.pairs for outcome in outcomes])
        if run.min_samples > 1:
            weights = np.maximum(weights, _exact_cores(run, codes, tree, np.unique(ends))[ends].max(axis=1))
        shares = 1 - weights / order.cophenetic(*ends.T)
        shares[(weights > run.demand.ceiling) | (shares < _ROUNDING)] = 0
        np.maximum.at(errors, ends.ravel(), np.repeat(shares, 2))
        for unit, outcome in zip(units, outcomes, strict=True):
            if not outcome.is_complete:
                # Go on without the sampled rows that are already known to violate.
                rows, columns = unit
                is_open = errors[order.leaves] == 0
                unfinished.append(
                    (rows, columns[is_open[columns]]) if rows is everyone else (rows[is_open[rows]], columns)
                )
                room += room * (sum(map(len, unfinished[-1])) == len(rows) + len(columns))
        units = unfinished
    return errors


def _exact_cores(run: Run, codes: Codes, tree: Edges, points: Array) -> Array:
    """Core distances that are exact for these points. None is above the point's lowest edge in the tree."""
    bounds, count = np.full(len(codes), np.inf), len(codes)
    np.minimum.at(bounds, tree.ends.ravel(), np.repeat(tree.weights, 2))
    # Listed again behind all the points, by rising bound, each has its own bound as its threshold.
    points = points[np.argsort(bounds[points])]
    positions = np.arange(count + len(points), dtype=np.int32)
    order = LeafOrder(
        np.append(positions[:count], points), np.concatenate([[np.inf], np.zeros(count - 1), bounds[points]])
    )
    scanner = Scanner(run.space, codes, order, run.demand.ceiling, run.workers.stop)

    def scan(columns: Array) -> Outcome:
        return scanner.scan(
            [Rectangles.single(positions[:count], columns, columns)], len(columns), count + scan_room(run)
        )

    units = [positions[count:][part] for part in spans(len(points), _SAMPLED_COLUMNS)]
    while units:
        waiting, units = units, []
        for columns, outcome in zip(waiting, run.workers.map(scan, waiting), strict=True):
            run.forest.add(outcome.pairs)
            units += [] if outcome.is_complete else np.array_split(columns, 2)
    return np.minimum(run.forest.cores, bounds)


def _interval(hits: int, count: int, confidence: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(hits, count - hits + 1, tail)) if hits else 0.0
    return low, float(betaincinv(hits + 1, count - hits, 1 - tail)) if hits < count else 1.0
