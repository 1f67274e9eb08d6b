"""The plan of a search in a leaf order: its units of columns, and the rows that each of them has to meet.

Each group of the order is one set, and the other rows fall into bands of neighbouring positions, whose thresholds are
alike. Sets are cut into blocks, and a block's columns skip the rows that are too far from all of them. If a trial shows
that few rows would be skipped, units are plain runs of columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spanlink.runtime.buckets import buckets, ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.search.blocks import MOST_BLOCKS, block_size, cut_into_blocks
from spanlink.search.groups import LEAST_GROUPED
from spanlink.search.ladder import Rectangles
from spanlink.search.skipping import Skipper
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.tiles import PANEL

ANY = -1  # the side of a row that meets every other
_MOST_COLUMNS = 2048  # of a unit: enough to repay fetching each row
_UNITS = 128  # so many keep 64 threads busy
_LEAST_PAIRS = 2**21  # of a unit: enough to repay setting it up
_UNIT_COST = 2**23  # see costs.py: the Python around a scan, which threads cannot share
_BANDS = 8  # a band's own pairs are skipped less well, and a search that stops in a band has to repeat it
_PAIRS_PER_MARGIN = 16  # below this, skipping cannot repay finding the margins
_TRIALS, _WORTH_SKIPPING = 12, 0.7  # units that are tried; the share of their pairs that may be left


class Unit(NamedTuple):
    columns: Array  # ascending positions, all of one side
    block: int = -1
    pairs: int = 0  # that it stands for, skipped or not


class Pairs(NamedTuple):
    """Which pairs of positions a search is about."""

    ends: Array  # a column meets the rows before its end, so 0 leaves it out
    sides: Array | None  # two rows of the same side, 0 or 1, do not meet
    # From some columns, and the first position of each of some blocks, to a bound on each block's thresholds.
    thresholds: Callable[[Array, Array], Array]


def unit_width(columns: int, rows: int) -> int:
    least = min(_LEAST_PAIRS // max(rows, 1), 16 * _MOST_COLUMNS)
    return -(-max(min(columns // _UNITS, _MOST_COLUMNS), least, 1) // PANEL) * PANEL


class Plan:
    """``members`` gives the code row at each position. The units come from the end of the order first.

    ``compared`` is an estimate of the pairs that are not skipped. Fronts are chosen by ``pair_cost``, that of the tile
    in use. They repeat columns, and a search that cannot have that passes 0.
    """

    def __init__(
        self, codes: Codes, members: Array, groups: Array, pairs: Pairs, pair_cost: float, workers: Workers
    ) -> None:
        self.pair_cost = pair_cost
        self._pairs, count = pairs._replace(ends=pairs.ends.astype(np.int32)), len(members)
        self._sides = np.full(count, ANY, np.int8) if pairs.sides is None else pairs.sides
        # One number for each side, and for whether the position is a column.
        kinds = 2 * (self._sides - ANY) + (pairs.ends > 0)
        self._rows = {
            side: np.flatnonzero(self._meets(side, self._sides)).astype(np.int32) for side in np.unique(self._sides)
        }
        self.units = sorted(self._runs(kinds), key=lambda unit: -unit.columns[-1])
        self.compared: float = sum(unit.pairs for unit in self.units)
        largest = block_size(count)
        # A smaller group saves less than a unit of its own costs.
        least = max(_UNIT_COST / (count * codes.coder.pair_cost), PANEL / 2)
        if codes.coder.linear and count >= LEAST_GROUPED and self.compared > _PAIRS_PER_MARGIN * count**2 // largest:
            self._try_blocks(codes, members, _sets(groups, kinds, largest, least), largest, workers)

    def rectangles(self, unit: Unit) -> Rectangles:
        """The pairs of positions that a unit has to compare. Any thread may ask."""
        side, end = self._sides[unit.columns[0]], self._pairs.ends[unit.columns].max()
        if unit.block < 0:
            return Rectangles(unit.columns, self._rows[side][: np.searchsorted(self._rows[side], end)][::-1].copy())
        is_met = self._meets(side, self._first_sides) & (self._firsts < end)
        thresholds = np.where(is_met, self._pairs.thresholds(unit.columns, self._firsts), 0)
        near = self._skipper.near(unit.block, thresholds, self.pair_cost)
        return near._replace(columns=np.concatenate([near.columns, unit.columns]))

    def left(self, pairs: Rectangles) -> int:
        """About how many pairs tiles compare. A panel takes as long as its last column needs, however few it has."""
        ends = np.sort(self._pairs.ends[pairs.columns[PANEL * (len(pairs.fronts) - 1) :]])[::-PANEL]
        rows = pairs.rows[pairs.fronts[-1] :]
        return PANEL * int(pairs.fronts[-1] + np.searchsorted(rows[::-1], ends).sum())

    def _unit(self, columns: Array, block: int = -1) -> Unit:
        side, ends = self._sides[columns[0]], self._pairs.ends[columns]
        return Unit(columns, block, int((ends if side == ANY else np.searchsorted(self._rows[side], ends)).sum()))

    @staticmethod
    def _meets(side: int, others: Array) -> Array:
        return (others != side) | (side == ANY)

    def _runs(self, kinds: Array) -> list[Unit]:
        units = []
        for side, rows in self._rows.items():
            columns = np.flatnonzero(kinds == 2 * (side - ANY) + 1).astype(np.int32)[::-1]
            width = unit_width(len(columns), len(rows))
            units += [self._unit(columns[part][::-1].copy()) for part in spans(len(columns), width)]
        return units

    def _try_blocks(self, codes: Codes, members: Array, labels: Array, largest: int, workers: Workers) -> None:
        blocks = cut_into_blocks(codes, members, buckets(labels, labels.max() + 1), largest, workers)
        self._skipper, self._firsts = Skipper(codes, members, blocks, workers), blocks.items[blocks.starts[:-1]]
        self._first_sides = self._sides[self._firsts]
        units = [
            self._unit(blocks.items[blocks.starts[block] : blocks.starts[block + 1]], block)
            for block in np.flatnonzero(self._pairs.ends[self._firsts]).tolist()
        ]
        units.sort(key=lambda unit: -unit.columns[-1])
        sizes = np.cumsum([len(unit.columns) for unit in units])
        trials = [units[place] for place in np.searchsorted(sizes, (np.arange(_TRIALS) + 0.5) * sizes[-1] / _TRIALS)]
        weights = 1 / np.array([len(unit.columns) for unit in trials])
        left = list(workers.map(lambda unit: self.left(self.rectangles(unit)), trials))
        share = weights @ left / max(weights @ [unit.pairs for unit in trials], 1)
        if share < _WORTH_SKIPPING:
            self.units, self.compared = units, share * self.compared


def _sets(groups: Array, kinds: Array, largest: int, least: float) -> Array:
    """A label for each position. Rows of different kinds, and those of different groups, are in different sets."""
    count, sizes = len(kinds), groups[:, 1] - groups[:, 0]
    # Bands narrow towards the end of the order, where thresholds rise fastest and a search is most likely to stop.
    width = max(-(-count // _BANDS), _BANDS * largest)
    narrow = (count // _BANDS) >> np.arange(1, max(count // (_BANDS * largest), 1).bit_length())
    bounds = np.sort(count - np.concatenate([narrow, np.arange(width, count, width)]))
    bands = np.repeat(np.arange(len(bounds) + 1), np.diff(bounds, prepend=0, append=count))
    labels = bands.copy()
    labels[ranges(groups[:, 0], sizes)] = np.repeat(len(bounds) + 1 + np.arange(len(groups)), sizes)
    labels, bands = (own * (kinds.max() + 1).item() + kinds for own in (labels, bands))
    sizes = np.bincount(labels)
    least = max(min(least, largest), np.sort(sizes)[-MOST_BLOCKS // 2 :][0] + 1)
    return np.where(sizes[labels] >= least, labels, bands)
