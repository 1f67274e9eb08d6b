"""The scan: compare some *columns* with some *rows*, and find the pairs that are closer than their thresholds.

Columns are packed into panels, and rows pass the panels' tiles. A pair that passes a tile is *sifted* by the wide
codes, if the tile's were short, and then measured. What it takes to be found depends on the question:

* Against a tree, a pair's threshold is its cophenetic distance. Rows are listed from the end of the leaf order, so a
  column's threshold rises in a few steps (see ``LeafOrder.previous``), and a tile needs only one limit for each column.
  A pair that is found joins the column to the row's cluster, which lowers the threshold for the rest of that cluster.
* For nearest neighbours, a column's threshold is the distance of the k-th nearest row so far.

Each panel has a *credit*: what its tiles have saved beside the next finer codes, less what its survivors have cost.
While that is negative, the panel leaves its rows undone, for a scan with those codes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import highest_of_64, lowest_bit, lowest_bits, nonzero_of_64
from spanlink.runtime.compile import Array, as_int64, inlined, jitable, kernel
from spanlink.runtime.heaps import Heaps, precedes, replace_least
from spanlink.runtime.memory import address, is_raised, pointer, stack
from spanlink.space.codes.coder import limit, pack, pair_keys, prefetch_codes, starting_at, tile
from spanlink.space.codes.measured import TIE
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_ROWS
from spanlink.space.rows import distance, prefetch_point

MOST_ROWS = 32 * TILE_ROWS  # of one call of a tile; a multiple of 64
MOST_PANELS = 32  # that are kept packed
_BATCH = 256  # survivors that are dealt with together, so that their rows can be prefetched
MOST_WAITING = _BATCH + MOST_ROWS * PANEL
_AHEAD = 4  # pairs between prefetching and measuring
_TRIAL_ROWS = 4 * TILE_ROWS
_TRIAL_SHARE = 1 / 32  # of the finer codes' cost that may be spent on finding out that these still fail

COSTS = np.dtype([(name, np.float64) for name in ("pair", "saving", "sift", "distance", "credit")])
TALLY = np.dtype([(name, np.int64) for name in ("compared", "sifted", "measured", "found", "waiting", "listed")])


class Side(NamedTuple):
    """The columns or the rows."""

    space: Any  # a ROWS record
    codes: Any  # CODES records: those of the tile, and the wide ones
    wide: Any
    points: Array  # of each code row
    members: Array  # the code row of each column, or of each listed row


class Tree(NamedTuple):
    """A leaf order, by position. For nearest neighbours, only ``starts`` matters, and is all zeros."""

    gaps: Array
    previous: Array
    cores: Array  # empty without core distances
    ceiling: float
    lowers: bool  # whether a pair that is found lowers thresholds
    rows: Array  # int32; each panel meets them in descending order
    columns: Array
    starts: Array  # a column only meets the rows before its start


class Findings(NamedTuple):
    """Either pairs of points, or for each column a heap of its k nearest, as minus the distance and minus the row."""

    ends: Array
    lengths: Array
    room: int
    k: int
    heaps: Heaps


class State(NamedTuple):
    """Of each column, padded to whole panels."""

    thresholds: Array
    holds_from: Array  # the position back to which the threshold holds
    limits: Array
    wide_limits: Array
    credits: Array  # of each panel


class Waiting(NamedTuple):
    """The survivors of tiles, with their columns' state at the time."""

    columns: Array
    rows: Array  # places in the list of rows
    thresholds: Array
    wide_limits: Array


class Scan(NamedTuple):
    columns: Side
    rows: Side
    tree: Tree
    findings: Findings
    state: State
    waiting: Waiting
    costs: Any  # a COSTS record; ``sift`` is 0 if the tile's codes are not short
    tally: Any  # a TALLY record


@jitable
def including(threshold: Any) -> Any:
    """A threshold that lets pairs at exactly this distance pass every tile."""
    return threshold * (1 + 256 * TIE) + 5e-324


@kernel
def scan(job: Scan, panels: Array, tasks: Array, step: int, stop: Array) -> bool:
    """Returns whether it got to the end, with neither a stop nor more pairs than there is room for.

    A task is a panel's number, and the begin and end of some listed rows for it to meet. The begin is moved on as far
    as the work gets. ``panels`` is room to pack a few, and a tile takes ``step`` rows.
    """
    columns, state, count = job.columns, job.state, len(job.columns.members)
    for column in range(len(state.limits)):
        state.limits[column], state.holds_from[column] = -NO_LIMIT, job.tree.starts[column] if column < count else 0
        state.credits[column // PANEL] = job.costs.credit
        if job.findings.k and column < count:
            _set_threshold(job, column, including(-job.findings.heaps.keys[column * job.findings.k]))
    held, fetched = stack(MOST_PANELS, np.int64), -1
    for slot in range(MOST_PANELS):
        held[slot] = -1
    for task in tasks:
        panel, begin, end = as_int64(task[0]), as_int64(task[1]), as_int64(task[2])
        slot = panel % len(panels)
        if end != fetched:
            prefetch_codes(job.rows.codes, job.rows.members, begin, end)
        if held[slot] != panel:
            listed = starting_at(columns.members, panel * PANEL)
            pack(columns.codes, listed, min(PANEL, count - panel * PANEL), panels[slot])
        held[slot], fetched = panel, end
        task[1] = _filter(job, panel, address(panels[slot]), begin, end, step, stop)
        if job.tally.listed > job.findings.room or is_raised(stop):
            return False
    _settle(job)
    return True


@inlined
def _set_threshold(job: Scan, column: int, threshold: float) -> None:
    state, tree, member = job.state, job.tree, job.columns.members[column]
    state.thresholds[column], state.limits[column] = threshold, -NO_LIMIT
    # No pair weighs less than the column's core distance.
    if threshold > (tree.cores[tree.columns[column]] if len(tree.cores) else 0.0):
        slack = pointer(job.columns.codes.errors, np.float32)[member] + job.rows.codes.worst_error
        state.limits[column] = limit(job.rows.codes, threshold, slack)
        if job.costs.sift:
            slack = pointer(job.columns.wide.errors, np.float32)[member] + job.rows.wide.worst_error
            state.wide_limits[column] = limit(job.rows.wide, threshold, slack)


@jitable
def _raise_thresholds(job: Scan, first: int, row: int, later_row: int) -> None:
    """Set the thresholds of the panel that starts at a column, for a row's position.

    Columns whose first row comes soon begin at once, as each change of a threshold cuts a call of the tile short.
    """
    tree, holds_from = job.tree, job.state.holds_from
    for column in range(first, first + PANEL):
        position = holds_from[column]
        has_begun = position != tree.starts[column]
        if position > (row if has_begun else later_row):
            while tree.previous[position] > row:
                position = tree.previous[position]
            _set_threshold(job, column, tree.gaps[position])
            holds_from[column] = tree.previous[position]


@jitable
def _first_before(rows: Array, begin: int, end: int, position: int) -> int:
    """The first place in ``begin:end`` of a descending list that holds an earlier position, or ``end``."""
    while begin < end and rows[end - 1] < position:
        middle = (begin + end) // 2
        begin, end = (begin, middle) if rows[middle] < position else (middle + 1, end)
    return end


@inlined
def _filter(job: Scan, panel: int, packed: int, cursor: int, end: int, step: int, stop: Array) -> int:
    """Run the listed rows ``cursor:end`` past a panel, while it has credit. Returns how far it got."""
    masks, rows = stack(MOST_ROWS, np.int64), job.tree.rows
    state, waiting, costs, tally, first = job.state, job.waiting, job.costs, job.tally, panel * PANEL
    limits, thresholds = starting_at(state.limits, first), address(state.thresholds) + 8 * first
    holds_from, each = starting_at(state.holds_from, first), costs.sift if costs.sift else costs.distance
    while cursor < end and tally.listed <= job.findings.room and not is_raised(stop):
        if tally.waiting >= _BATCH or (tally.waiting and state.credits[panel] < 0):
            _settle(job)
        if state.credits[panel] < 0:
            state.credits[panel] += _TRIAL_SHARE * (end - cursor) * costs.saving
            break
        if highest_of_64(holds_from) > rows[cursor]:
            _raise_thresholds(job, first, as_int64(rows[cursor]), as_int64(rows[min(cursor + MOST_ROWS, end) - 1]))
        count = _first_before(rows, cursor, end, highest_of_64(holds_from)) - cursor
        if highest_of_64(limits) == -NO_LIMIT:
            cursor += count
            continue
        # With little credit, the codes are on trial, and a long call could be wasted.
        count = done = min(count, step, MOST_ROWS if state.credits[panel] > PANEL * each else _TRIAL_ROWS)
        tile(job.rows.codes, starting_at(job.rows.members, cursor), count, packed, limits, thresholds, masks, 0)
        slot, credit = tally.waiting, min(state.credits[panel], costs.credit)
        for base in range(0, count, 64):
            hits = nonzero_of_64(address(masks) + 8 * base) & lowest_bits(count - base)
            while hits and done == count:
                row, hits = base + lowest_bit(hits), hits & (hits - 1)
                mask = masks[row]
                if costs.sift:
                    prefetch_codes(job.rows.wide, job.rows.members, cursor + row, cursor + row + 1)
                while mask:
                    column, mask = np.uint64(first + lowest_bit(mask)), mask & (mask - 1)
                    place = np.uint64(slot)
                    waiting.columns[place], waiting.rows[place] = column, cursor + row
                    waiting.thresholds[place] = state.thresholds[column]
                    waiting.wide_limits[place] = state.wide_limits[column]
                    is_met = (job.findings.k > 0) | (rows[cursor + row] < job.tree.starts[column])
                    slot, credit = slot + is_met, credit - is_met * each
                if credit + (row + 1) * costs.saving < 0:
                    done = row + 1
        state.credits[panel] = credit + done * costs.saving - (count - done) * PANEL * costs.pair
        tally.waiting, tally.compared, cursor = slot, tally.compared + count * PANEL, cursor + done
    return cursor


@jitable
def _sift(job: Scan) -> None:
    """Keep the waiting pairs that pass the wide codes."""
    waiting, count, kept = job.waiting, job.tally.waiting, 0
    columns, rows, keys = stack(_BATCH, np.int32), stack(_BATCH, np.int32), stack(_BATCH, np.int32)
    for begin in range(0, count, _BATCH):
        size = min(_BATCH, count - begin)
        for offset in range(size):
            slot = np.uint64(begin + offset)
            columns[offset], rows[offset] = (
                job.columns.members[waiting.columns[slot]],
                job.rows.members[waiting.rows[slot]],
            )
        pair_keys(job.rows.wide, job.columns.wide, columns, rows, size, keys)
        for offset in range(size):
            slot = np.uint64(begin + offset)
            if keys[offset] < waiting.wide_limits[slot]:
                waiting.columns[kept], waiting.rows[kept] = waiting.columns[slot], waiting.rows[slot]
                waiting.thresholds[kept] = waiting.thresholds[slot]
                job.state.credits[waiting.columns[kept] // PANEL] -= job.costs.distance
                kept += 1
    job.tally.sifted, job.tally.waiting = job.tally.sifted + count, kept


@inlined
def _point(side: Side, item: int) -> int:
    return as_int64(side.points[side.members[item]])


@jitable
def _settle(job: Scan) -> None:
    """Measure the waiting pairs, and keep those that are under their thresholds."""
    if job.costs.sift:
        _sift(job)
    columns, rows, waiting, tally = job.columns, job.rows, job.waiting, job.tally
    for slot in range(-_AHEAD, tally.waiting):
        if slot + _AHEAD < tally.waiting:
            prefetch_point(columns.space, _point(columns, waiting.columns[slot + _AHEAD]))
            prefetch_point(rows.space, _point(rows, waiting.rows[slot + _AHEAD]))
        if slot < 0:
            continue
        column, row = as_int64(waiting.columns[slot]), as_int64(waiting.rows[slot])
        point, other = _point(columns, column), _point(rows, row)
        is_same = point == other and columns.space.source == rows.space.source
        length = 0.0 if is_same else distance(columns.space, point, rows.space, other)
        is_kept = _keep_nearest(job, column, row, length) if job.findings.k else _keep_pair(job, slot, length)
        tally.found += is_kept
        if length < waiting.thresholds[slot]:  # so finer codes would have passed it too
            job.state.credits[column // PANEL] += job.costs.sift + job.costs.distance
    tally.measured, tally.waiting = tally.measured + tally.waiting, 0


@inlined
def _keep_pair(job: Scan, slot: int, length: float) -> bool:
    tree, state, findings, listed = job.tree, job.state, job.findings, job.tally.listed
    column, row = as_int64(job.waiting.columns[slot]), as_int64(job.waiting.rows[slot])
    position, threshold = tree.rows[row], job.waiting.thresholds[slot]
    if position >= state.holds_from[column]:  # the threshold may have fallen while this pair waited
        threshold = min(threshold, state.thresholds[column])
    weight = max(length, tree.cores[position], tree.cores[tree.columns[column]]) if len(tree.cores) else length
    if not (weight < threshold and weight <= tree.ceiling):
        return False
    findings.ends[listed, 0], findings.ends[listed, 1] = _point(job.columns, column), _point(job.rows, row)
    findings.lengths[listed], job.tally.listed = length, listed + 1
    if tree.lowers:
        while position and tree.gaps[position] <= weight:
            position = tree.previous[position]
        state.holds_from[column] = position
        _set_threshold(job, column, weight)
    return True


@inlined
def _keep_nearest(job: Scan, column: int, row: int, length: float) -> bool:
    """Of rows that are equally near, those listed first are kept."""
    heaps, k = job.findings.heaps, job.findings.k
    start = column * k
    is_nearer = precedes(heaps.keys[start], as_int64(heaps.items[start]), -length, -row)
    if is_nearer:
        replace_least(heaps, start, k, -length, -row)
    farthest = -heaps.keys[start]
    # A tie can only win while the farthest row that is kept is listed after this one.
    threshold = farthest if -heaps.items[start] <= row and farthest < math.inf else including(farthest)
    if threshold != job.state.thresholds[column]:
        _set_threshold(job, column, threshold)
    return is_nearer
