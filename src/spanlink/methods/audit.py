"""The audit: scan a random sample of rows against all rows, and count those that the tree gets wrong."""

import functools
from dataclasses import dataclass

import numpy as np

from spanlink.methods.cores import Cores, lowest_heights
from spanlink.methods.run import Run
from spanlink.methods.verify import scan_room
from spanlink.runtime.compile import Array
from spanlink.search.groups import groups_to_skip
from spanlink.search.ladder import Ladder
from spanlink.search.plan import ANY
from spanlink.search.violations import Question, Violations
from spanlink.tree.dendrogram import LeafOrder, leaf_order
from spanlink.tree.fold import Edges

_ROUNDING = 1e-13  # a tree from another processor has summed its distances in another order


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
    confidence : float
        The level of that interval.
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
    order = leaf_order(tree.pick(tree.ends[:, 0] != tree.ends[:, 1]), len(space), run.workers)
    sampled = space.point_of[run.rng.choice(space.n_rows, min(sample_size, space.n_rows), replace=False)]
    ladder = Ladder(space, run.encode(pairs_per_row=0))  # too few to repay narrowing the codes
    cores = Cores(run, lowest_heights(tree, len(space))) if run.min_samples > 1 else None
    errors = _worst_errors(run, ladder, order, cores, np.unique(sampled))[sampled]
    space.check()
    seen, count = errors[errors > 0], len(sampled)
    share = len(seen) / count
    low, high = (share, share) if count == space.n_rows else _interval(len(seen), count, confidence)
    sizes = (float(np.median(seen)), float(seen.max())) if len(seen) else (0.0, 0.0)
    return Audit(count, len(seen), share, low, high, confidence, *sizes)


def _worst_errors(run: Run, ladder: Ladder, order: LeafOrder, cores: Cores | None, points: Array) -> Array:
    """For each point, of the violating pairs seen. A sampled point that is in any such pair is seen in one."""
    size, room = len(order.leaves), scan_room(run)
    errors, is_exact, groups = np.zeros(size), np.zeros(size, bool), groups_to_skip(order, [])

    def exact_cores(points: Array) -> Array | None:
        """Those that are known by now, and 0 for the others."""
        if cores is None:
            return None
        is_wanted = np.zeros(size, bool)
        is_wanted[points] = ~is_exact[points]
        cores.make_exact(ladder, order, is_wanted, guesses=False)
        is_exact[points] = True
        return np.where(is_exact, cores.bounds, 0)

    while len(points):
        sides = np.zeros(size, np.int8)
        sides[points] = ANY
        question = Question(run.ceiling, exact_cores(points), sides, needs_all=True)
        search = Violations(ladder, order, order.cluster_starts(0), groups, question, run.workers)
        run.workers.progress.stage("auditing", len(search.plan.units))
        found, left = [], room
        scan = functools.partial(search.scan, room=room, stop=run.workers.stop)
        for pairs, _ in run.workers.map(scan, search.plan.units):
            run.workers.progress.advance(1)
            found.append(pairs)
            if (left := left - len(pairs.weights)) < 0:
                break
        ends, weights = Edges.join(found)
        if (known := exact_cores(ends.ravel())) is not None:
            weights = np.maximum(weights, known[ends].max(axis=1))
        ends, weights = Edges(ends, weights).pick((weights <= run.ceiling) & (weights < np.inf))
        shares = 1 - weights / order.cophenetic(*ends.T)
        shares[shares < _ROUNDING] = 0
        np.maximum.at(errors, ends.ravel(), np.repeat(shares, 2))
        # After so many pairs, go on without the sampled points that are known to violate.
        unknown = points[errors[points] == 0] if left < 0 else points[:0]
        points, room = unknown, room * (1 + (len(unknown) == len(points)))
    return errors


def _interval(hits: int, count: int, confidence: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(hits, count - hits + 1, tail)) if hits else 0.0
    return low, float(betaincinv(hits + 1, count - hits, 1 - tail)) if hits < count else 1.0
