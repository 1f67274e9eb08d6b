"""Insertion: draft the new points' links, then verify only the pairs that hold a new point.

Any other pair was no closer than its cophenetic distance before, and folding only lowers that. So every cut that was
exact stays exact. Core distances would change with the new points, so this is for plain single linkage.
"""

import numpy as np

from spanlink.methods.boruvka import boruvka
from spanlink.methods.run import Run
from spanlink.methods.verify import Scope, verify
from spanlink.search.candidates import Nearest
from spanlink.search.plan import ANY

_NEIGHBOURS = 4  # codes misjudge the order of the nearest few
# The draft sees one old point in so many. That leaves the scan about as many closer pairs to find for each new point.
_THINNING = 16
_LEAST_SAMPLE = 2048


def insert(run: Run, first_new: int) -> None:
    """The run's forest holds the tree of the points before ``first_new``."""
    old, new = np.split(np.arange(len(run.space), dtype=np.int32), [first_new])
    if not len(new) or boruvka(run, len(new)):
        return
    codes = run.encode(pairs_per_row=len(new) / _THINNING)
    added = codes.take(new)
    sample = np.sort(run.rng.choice(old, min(first_new, max(first_new // _THINNING, _LEAST_SAMPLE)), replace=False))
    # Old and new apart, so that a cluster of new points is still tied to the tree.
    for others in (sample, new):
        nearest = Nearest(added, codes, min(_NEIGHBOURS, len(others)))
        nearest.offer_all(np.arange(len(new)), others, run.workers)
        run.offer(np.column_stack([new.repeat(nearest.rows.shape[1]), nearest.rows.ravel()]))
    sides = np.repeat(np.array([0, ANY], np.int8), [len(old), len(new)])
    verify(run, codes, Scope(sides=sides))
