"""Insertion: draft the new points' links, then verify only the pairs that hold a new point.

Any other pair was no closer than its cophenetic distance before, and folding only lowers that. So every cut that was
exact stays exact. Core distances would change with the new points, so this is for plain single linkage.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spanlink.methods.boruvka import boruvka
from spanlink.methods.run import Run
from spanlink.methods.verify import scan_room
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.search.candidates import Nearest
from spanlink.search.scan import Outcome, Rectangles, Scanner
from spanlink.space.codes.coder import Codes

_NEIGHBOURS = 4  # codes misjudge the order of the nearest few
_MANY = 4096  # new points. Fewer repay neither a k-d tree nor the matrix product that narrows every point's code.
# The draft sees one old point in so many. That leaves the scan about as many closer pairs to find for each new point.
_THINNING = 16
_BATCH, _STRETCH = 2048, 2**14  # a unit of work: so many new points, against so many positions of the leaf order


def insert(run: Run, first_new: int) -> None:
    """The run's forest holds the tree of the points before ``first_new``."""
    old, new = np.split(np.arange(len(run.space), dtype=np.int32), [first_new])
    if not len(new) or (len(new) >= _MANY and boruvka(run)):
        return
    run.demand = replace(run.demand, pairs_per_row=len(new) if len(new) >= _MANY else 0)
    codes = run.encode()
    added = codes.take(new)
    sample = np.sort(run.rng.choice(old, min(first_new, max(first_new // _THINNING, _BATCH)), replace=False))
    # Old and new apart, so that a cluster of new points is still tied to the tree.
    for others in (sample, new):
        nearest = Nearest(added, codes, min(_NEIGHBOURS, len(others)))
        nearest.offer_all(np.arange(len(new)), others, run.workers)
        run.offer(np.column_stack([new.repeat(nearest.rows.shape[1]), nearest.rows.ravel()]))

    batches = [new[part] for part in spans(len(new), _BATCH)]
    while batches:
        batches = _scan(run, codes, batches)


def _scan(run: Run, codes: Codes, batches: list[Array]) -> list[Array]:
    """Returns the batches that found too many closer pairs to finish. Those pairs make the next thresholds lower."""
    order = run.orders([codes.points])[0]
    scanner, room = Scanner(run.space, codes, order, run.demand.ceiling, run.workers.stop), scan_room(run)
    positions, position_of = np.arange(len(codes), dtype=np.int32), order.positions()

    def units() -> Iterator[tuple[int, Array, Array]]:
        for number, batch in enumerate(batches):
            own = np.sort(position_of[batch])
            yield from ((number, own, positions[part]) for part in spans(len(positions), _STRETCH))

    def scan(unit: tuple[int, Array, Array]) -> tuple[int, Outcome]:
        number, own, others = unit
        later = own[own > others[0]]
        parts = [Rectangles.single(others, later, later), Rectangles.single(own, others, others)]
        return number, scanner.scan(parts, max(len(later), len(others)), room)

    unfinished = set()
    for number, outcome in run.workers.map(scan, units()):
        run.forest.add(outcome.pairs)
        if not outcome.is_complete:
            unfinished.add(number)
    return [batches[number] for number in sorted(unfinished)]
