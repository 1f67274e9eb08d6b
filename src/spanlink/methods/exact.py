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
# What the lists of an exact fit's neighbours may take for each row: most of a kilobyte, and room that codes leave.
_LIST_BYTES, _LIST_BYTES_PER_COLUMN, _NEIGHBOUR_BYTES = 800, 2, 12
_VISITS_FOR_CORES = 8  # poor bounds on the core distances cost more than a poor tree does


def exact(run: Run) -> float:
    return _draft_and_verify(run, Effort(), Scope())


def approximate(run: Run, effort: float = 1.0) -> float:
    return _draft_and_verify(run, Effort.of(real_number("effort", effort), run), Scope())


def mend(run: Run, tree: Edges, floor: float) -> None:
    """Make a tree over the rows exact from a floor up to the ceiling, as the run's forest. No height rises."""
    ends = run.space.point_of[tree.ends]
    run.offer(ends)
    # A draft costs little beside a scan, and spares it the many pairs under a poor tree's edges.
    bounds = lowest_heights(Edges(ends, tree.weights), len(run.space)) if run.min_samples > 1 else None
    _draft_and_verify(run, Effort(), Scope(floor), bounds)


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
    advice = _ADVICE if effort.pairs_per_row == math.inf else ""
    return max(verify(run, codes, scope._replace(budget=effort.budget(codes)), advice), unproven)


def _draft_with_cores(run: Run, codes: Codes, effort: Effort, cores: Cores, floor: float) -> float:
    """Returns the height above which the core distances are exact."""
    given, is_whole = run.forest.edges, effort.pairs_per_row == math.inf
    affordable = (_LIST_BYTES + _LIST_BYTES_PER_COLUMN * 4 * codes.coder.words) // _NEIGHBOUR_BYTES
    is_listed = cores.needed <= (min(affordable, MOST_LISTED) if is_whole else MOST_LISTED)
    depth = effort.depth._replace(visits=_VISITS_FOR_CORES) if is_whole else effort.depth
    draft(run, codes, depth if is_listed else Depth(), cores if is_listed else None)
    if is_listed and not is_whole:
        cores.mirror()
    drafted, floor = run.forest.edges, max(floor, effort.core_floor(cores.bounds))
    if is_listed:
        cores.reweigh(given, drafted)
    ladder, order = lined_up(run, codes)
    exact_up_to = cores.make_most_exact(ladder, order) if is_listed and not floor and cores.needed else -1.0
    if exact_up_to < run.ceiling and floor <= run.ceiling:
        cores.make_exact(ladder, order, cores.bounds > max(exact_up_to, floor), guesses=not is_listed)
    cores.reweigh(given, drafted)
    return floor
