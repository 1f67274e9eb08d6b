"""The ladder: codes of the same points, each finer and slower than the last. A scan climbs it only where it must.

    short bytes ─▶ wide bytes ─▶ float32 ─▶ products ─▶ float64

Not every metric has every rung. The float rungs read the rows themselves, and are set up when first needed.
"""

import copy
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.memory import record
from spanlink.runtime.workers import Workers
from spanlink.search.scan import (
    COSTS,
    MOST_PANELS,
    MOST_ROWS,
    MOST_WAITING,
    TALLY,
    Findings,
    Scan,
    Side,
    State,
    Tree,
    Waiting,
    scan,
)
from spanlink.space.codes.coder import Coder, Codes
from spanlink.space.codes.costs import key_cost
from spanlink.space.codes.directions import QUERIES
from spanlink.space.codes.tiles import PANEL, TILE_ROWS
from spanlink.space.space import Space

# Packed columns and the rows that pass them share the second-level cache, of 512 kB or more on current processors.
_PANEL_BYTES, _ROW_BYTES = 2**18, 2**17
_MOST_CHUNK = 4 * MOST_ROWS  # rows; a panel that runs out of credit leaves at least the rest of a chunk to finer codes
_CALL_COST = 2**21  # of one call of a tile, at most. A stop is only seen between calls.
_LEAST_SHORTENED = 1024  # pairs a row; fewer cannot repay coding the rows again
_CREDIT = 4 * PANEL  # true distances that a panel starts with, and can save up


class Rectangles(NamedTuple):
    """Pairs of some columns and rows. Most columns meet most rows, but some *fronts* may come first in both lists.

    Front f is the columns of panel f, which meet only the rows ``fronts[f]:fronts[f + 1]``.
    """

    columns: Array
    rows: Array
    fronts: Array = np.zeros(1, np.int32)


class Outcome(NamedTuple):
    is_complete: bool  # or it was stopped, or ran out of room
    work: float  # see costs.py
    counters: Counter[str]  # pairs compared on each rung, by its name; and pairs "sifted", "measured" and "found"


class Ladder:
    """All rungs number their code rows as the wide codes do. Any thread may scan."""

    def __init__(self, space: Space, wide: Codes) -> None:
        self.space, self.wide, self.lowest = space, wide, wide.coder
        self._rungs, self._lock = {wide.coder: wide}, threading.Lock()

    def shortened(
        self, asking: "Ladder", sample: Callable[[int], tuple[Array, Array]], pairs: float, workers: Workers
    ) -> "Ladder":
        """This ladder with a rung of short codes below, if that saves time on so many pairs.

        ``sample`` gives some of the asking points, with typical thresholds.
        """
        pairs_per_row = pairs / (len(self.wide) + (asking.wide is not self.wide) * len(asking.wide))
        if self.lowest is not self.wide.coder or pairs_per_row < _LEAST_SHORTENED:
            return self
        coder = self.lowest.shortened(asking.space, *sample(QUERIES), pairs_per_row)
        if coder is None:
            return self
        ladder = copy.copy(self)
        ladder.lowest, ladder._rungs = coder, self._rungs.copy()
        ladder._rung(coder, workers)
        if asking.wide is not self.wide:
            asking._rung(coder, workers)
        return ladder

    def scan(
        self, pairs: Rectangles, asking: "Ladder", tree: Tree, findings: Findings, workers: Workers, stop: Array
    ) -> Outcome:
        """The rows are code rows of this ladder, and the columns of ``asking``: this one again, or the queries'."""
        asking, panels = self if asking.wide is self.wide else asking, -(-len(pairs.columns) // PANEL)
        tasks = _tasks(pairs, self._rung(self.lowest, workers))
        holds_from, limits, wide_limits = np.empty((3, panels * PANEL), np.int32)
        state = State(np.empty(panels * PANEL), holds_from, limits, wide_limits, np.empty(panels))
        waiting = Waiting(*(np.empty(MOST_WAITING, dtype) for dtype in (np.int32, np.int32, np.float64, np.int32)))
        coder: Coder | None = self.lowest
        is_complete, work, counters = True, 0.0, Counter[str]()
        while is_complete and coder is not None and len(tasks):
            costs, tally = _costs(coder), record(TALLY, listed=0 if findings.k else counters["found"])
            sides = asking._side(coder, pairs.columns, workers), self._side(coder, pairs.rows, workers)
            queries = asking._rung(coder, workers)
            packed = min(max(_PANEL_BYTES // (4 * int(queries.record["panel_words"])), 1), MOST_PANELS, panels)
            if packed < panels:
                tasks = tasks[np.argsort(tasks[:, 0] // packed, kind="stable")]
            step = min(max(int(_CALL_COST / coder.pair_cost) // (PANEL * TILE_ROWS), 1) * TILE_ROWS, MOST_ROWS)
            job = Scan(*sides, tree, findings, state, waiting, costs, tally)
            is_complete = scan(job, queries.panels(packed), tasks, step, stop)
            compared, sifted, measured, found = tally.item()[:4]
            counters.update({coder.stage: compared, "sifted": sifted, "measured": measured, "found": found})
            work += compared * coder.pair_cost + sifted * float(costs["sift"]) + measured * coder.distance_cost
            coder, tasks = coder.finer, tasks[tasks[:, 1] < tasks[:, 2]]
        return Outcome(is_complete, work, counters)

    def _rung(self, coder: Coder, workers: Workers) -> Codes:
        with self._lock:
            if coder not in self._rungs:
                self._rungs[coder] = coder.encode(self.space, self.wide.points, workers)
            return self._rungs[coder]

    def _side(self, coder: Coder, members: Array, workers: Workers) -> Side:
        return Side(self.space.record, self._rung(coder, workers).record, self.wide.record, self.wide.points, members)


def _tasks(pairs: Rectangles, codes: Codes) -> Array:
    """As ``scan`` takes them. Each chunk of rows passes every panel while it is in the cache."""
    fronts, count = pairs.fronts, len(pairs.fronts) - 1
    chunk = min(max(_ROW_BYTES // codes.table.strides[0] // MOST_ROWS, 1) * MOST_ROWS, _MOST_CHUNK)
    panels, begins = np.arange(-(-len(pairs.columns) // PANEL)), np.arange(fronts[-1], len(pairs.rows), chunk)[:, None]
    tasks = np.empty((count + len(begins) * (len(panels) - count), 3), np.int32)
    tasks[:count, 0], tasks[:count, 1], tasks[:count, 2] = panels[:count], fronts[:-1], fronts[1:]
    rest = tasks[count:].reshape(len(begins), len(panels) - count, 3)
    rest[..., 0], rest[..., 1], rest[..., 2] = panels[count:], begins, np.minimum(begins + chunk, len(pairs.rows))
    return tasks


def _costs(coder: Coder) -> np.void:
    finer = coder.finer
    # The last rung has nowhere to send its rows, so it never runs out of credit.
    saving = 1e30 if finer is None else PANEL * max(finer.pair_cost - coder.pair_cost, finer.pair_cost / 4)
    sift = key_cost(finer.words) if finer is not None and coder.stage == "short" else 0.0
    credit = _CREDIT * coder.distance_cost
    return record(COSTS, pair=coder.pair_cost, saving=saving, sift=sift, distance=coder.distance_cost, credit=credit)
