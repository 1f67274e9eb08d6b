"""Draft, then verify: wholly for the exact tree, or from the top down within a budget for the approximate one."""

from dataclasses import replace

from spanlink.arguments import real_number
from spanlink.spanning.draft import draft
from spanlink.spanning.run import Run
from spanlink.spanning.verify import verify

_ADVICE = 'For a near-linear fit whose top is still proven exact, use algorithm="approximate".'
_PAIRS_PER_ROW = 2**14  # verified at effort 1: about twice what the draft costs


def exact(run: Run) -> float:
    return verify(run, draft(run, run.encode()), ceiling=run.demand.ceiling, advice=_ADVICE)


def approximate(run: Run, effort: float = 1.0) -> float:
    pairs_per_row = _PAIRS_PER_ROW * real_number("effort", effort)
    run.demand = replace(run.demand, pairs_per_row=pairs_per_row)
    codes = draft(run, run.encode())
    return verify(run, codes, ceiling=run.demand.ceiling, budget=pairs_per_row * len(codes))


def mend(run: Run, floor: float, ceiling: float) -> None:
    """Make a forest that the run holds already exact between two heights."""
    run.demand = replace(run.demand, ceiling=ceiling)
    # A draft costs little beside a scan, and spares it the many pairs under a poor tree's edges.
    verify(run, draft(run, run.encode()), floor, ceiling)
