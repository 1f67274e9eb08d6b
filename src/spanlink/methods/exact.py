"""Draft, then verify: wholly for the exact tree, or from the top down within a budget for the approximate one."""

import math

from spanlink.methods.boruvka import boruvka
from spanlink.methods.cores import MOST_LISTED, Cores, lowest_heights
from spanlink.methods.draft.neighbours import Depth, draft
from spanlink.methods.effort import Effort
from spanlink.methods.run import Run
from spanlink.methods.verify import Scope, lined_up, verify
from spanlink.runtime.arguments import real_number
from spanlink.runtime.compile import Array
from spanlink.space.codes.coder import Codes
from spanlink.tree.fold import Edges

_ADVICE = 'For a near-linear fit whose top is still proven exact, use algorithm="approximate".'
_MOST_FOR_BOUNDS = 32  # neighbours that a draft lists for an exact fit. For more, guessing the bounds costs less.


def exact(run: Run) -> float:
    return _draft_and_verify(run, Effort(), Scope(ceiling=run.ceiling))


def approximate(run: Run, effort: float = 1.0) -> float:
    return _draft_and_verify(run, Effort.of(real_number("effort", effort), run), Scope(ceiling=run.ceiling))


def mend(run: Run, tree: Edges, floor: float) -> None:
    """Make a tree over the rows exact from a floor up to the ceiling, as the run's forest. No height rises."""
    ends = run.space.point_of[tree.ends]
    run.offer(ends)
    # A draft costs little beside a scan, and spares it the many pairs under a poor tree's edges.
    bounds = lowest_heights(Edges(ends, tree.weights), len(run.space)) if run.min_samples > 1 else None
    _draft_and_verify(run, Effort(), Scope(floor, run.ceiling), bounds)


def _draft_and_verify(run: Run, effort: Effort, scope: Scope, bounds: Array | None = None) -> float:
    """``bounds`` on the core distances are those under which the run's forest was made, if it has edges."""
    run.workers.progress.stage("drafting", 1)
    if run.space.is_remote:
        from spanlink.distributed.fit import draft_and_verify

        return draft_and_verify(run, effort, scope, bounds)
    if boruvka(run, effort.pairs_per_row):
        return 0.0
    codes, unproven = run.encode(pairs_per_row=effort.draft_pairs), 0.0
    if run.min_samples == 1:
        draft(run, codes, effort.depth)
    else:
        unproven = _draft_with_cores(run, codes, effort, Cores(run, bounds), scope.floor)
    scope = scope._replace(floor=max(scope.floor, unproven), budget=effort.budget(codes))
    return verify(run, codes, scope, _ADVICE if effort.pairs_per_row == math.inf else "")


def _draft_with_cores(run: Run, codes: Codes, effort: Effort, cores: Cores, floor: float) -> float:
    """Returns the height above which the core distances are exact."""
    given = run.forest.edges
    is_listed = cores.needed <= (_MOST_FOR_BOUNDS if effort.pairs_per_row == math.inf else MOST_LISTED)
    draft(run, codes, effort.depth if is_listed else Depth(), cores if is_listed else None)
    floor = max(floor, effort.core_floor(cores.bounds))
    cores.make_exact(*lined_up(run, codes), cores.bounds > floor, guesses=not is_listed)
    cores.reweigh()
    run.forest.add(given)
    return floor
