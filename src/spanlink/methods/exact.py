"""Draft, then verify: wholly for the exact tree, or from the top down within a budget for the approximate one."""

import math
from dataclasses import replace

from spanlink.methods.boruvka import boruvka
from spanlink.methods.draft.neighbours import Depth, draft
from spanlink.methods.run import Run
from spanlink.methods.verify import verify
from spanlink.runtime.arguments import real_number

_ADVICE = 'For a near-linear fit whose top is still proven exact, use algorithm="approximate".'
_VISITS, _NEIGHBOURS = 40, 8  # of the approximate draft at effort 1
_CODE_WORDS = 24  # longer codes get fewer pairs, for the same time
_PAIRS_PER_ROW = 2**14  # verified at effort 1, which costs about as much as the draft


def exact(run: Run) -> float:
    return _draft_and_verify(run)


def approximate(run: Run, effort: float = 1.0) -> float:
    effort = real_number("effort", effort)
    # The draft compares about as many pairs as verification does.
    run.demand = replace(run.demand, pairs_per_row=2 * _PAIRS_PER_ROW * max(effort, 0.25))
    return _draft_and_verify(run, effort=effort)


def mend(run: Run, floor: float, ceiling: float) -> None:
    """Make a forest that the run holds already exact between two heights."""
    run.demand = replace(run.demand, ceiling=ceiling)
    # A draft costs little beside a scan, and spares it the many pairs under a poor tree's edges.
    _draft_and_verify(run, floor)


def _draft_and_verify(run: Run, floor: float = 0.0, effort: float = math.inf) -> float:
    depth, pairs_per_row, count = Depth(), effort * _PAIRS_PER_ROW, len(run.space)
    if pairs_per_row >= count / 2:
        pairs_per_row = math.inf
    else:
        # Longer neighbour lists, which core distances need, make up for one another's misses.
        visits = _VISITS * effort * (1 if run.min_samples == 1 else 0.8)
        neighbours = 2 + round((_NEIGHBOURS - 2) * effort**0.5)
        depth = Depth(min(2 + round(visits), 256), min(neighbours, 16), least_scouted=0)
    run.workers.progress.stage("drafting", 1)
    if run.space.is_remote:
        return _on_dask(run, depth, floor, pairs_per_row)
    if boruvka(run):
        return 0.0
    codes = draft(run, run.encode(), depth)
    pairs_per_row *= min(1.0, _CODE_WORDS / codes.coder.words)
    advice = _ADVICE if effort == math.inf else ""
    return verify(run, codes, floor, run.demand.ceiling, pairs_per_row * count, advice)


def _on_dask(run: Run, depth: Depth, floor: float, pairs_per_row: float) -> float:
    from spanlink.distributed.links import link_groups
    from spanlink.distributed.pairs import verify_blocks
    from spanlink.distributed.regions import draft_regions
    from spanlink.space.remote import RemoteSpace

    assert isinstance(run.space, RemoteSpace)
    draft_regions(run, run.space, depth)
    link_groups(run, run.space)
    run.workers.progress.stage("verifying", 1)
    return verify_blocks(run, run.space, floor, pairs_per_row)
