"""Algorithm 3 of Okkels et al.: incremental searchers over the bottom layer of an HNSW, by true distances.

A searcher has two heaps: the candidates C that it has not yet yielded, and the points E that it has not yet expanded.
It expands until C holds more than ``ef``, and then yields the best. Line 10 measures from the query, as the paper's
prose says. All the heaps lie in one arena, where a searcher that outgrows its block moves to the end.

The visited set V is one array of marks for all searchers. That is enough, because a point that a searcher has yielded
is in its cluster before it goes on: on resuming, it only has to mark its C again.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.heaps import Heaps, pop, push
from spanlink.runtime.memory import address, prefetch, record
from spanlink.runtime.sets import find
from spanlink.space.rows import distance, prefetch_point
from spanlink.space.space import Space

EF_SEARCH = 16  # the default, near the middle of the paper's range
DRY, PAUSED = -1, -2  # in place of a point: there are no more; or, ask again after ``with_room``
_MOST_EXPANSIONS = 1024  # between pauses, so that a long walk can be interrupted

# A block holds C, then E. A searcher that has not begun has no block.
_STATE = np.dtype(
    [("start", np.int64), *((name, np.int32) for name in ("query", "room", "candidates", "unexpanded", "has_begun"))],
    align=True,
)
_USAGE = np.dtype([("taken", np.int64), ("wanted", np.int64)])  # of the arena, and by a searcher that paused for room


class GraphSearchers(NamedTuple):
    rows: Any
    links: Array  # by points
    ef: int
    cores: Array  # a pair weighs at least both its core distances; empty for none
    hidden: Array  # whether a point is walked through without being yielded; empty for none
    states: Array
    arena: Heaps
    usage: Any
    marks: Array  # the last searcher to visit each point, plus one
    fresh: Array  # room for the unvisited neighbours of one point

    @classmethod
    def start(
        cls, space: Space, links: Array, queries: Array, ef: int, cores: Array | None, hidden: Array | None = None
    ) -> "GraphSearchers":
        """Searcher s looks for the neighbours of point ``queries[s]``."""
        states = np.zeros(len(queries), _STATE)
        states["query"] = queries
        ef = min(ef, len(links))
        return cls(
            rows=space.record,
            links=links,
            ef=ef,
            cores=np.empty(0) if cores is None else cores,
            hidden=np.empty(0, bool) if hidden is None else hidden,
            states=states,
            # C holds up to ef and one point's links. E gets up to twice as much, and abandoned blocks the rest.
            arena=Heaps.empty(4 * len(queries) * (ef + links.shape[1])),
            usage=record(_USAGE),
            marks=np.zeros(len(links), np.int32),
            fresh=np.empty(links.shape[1], np.int32),
        )

    def with_room(self) -> "GraphSearchers":
        """These searchers; in a new arena without the abandoned blocks, if one has paused for room."""
        if not self.usage["wanted"]:
            return self
        arena = Heaps.empty(2 * int(self.states["room"].sum() + self.usage["wanted"]))
        self.usage["taken"] = self.usage["wanted"] = 0
        _compact(self, arena)
        return self._replace(arena=arena)


@jitable
def _candidate_room(searchers: GraphSearchers) -> int:
    return searchers.ef + searchers.links.shape[1] - 1


@jitable
def _move(searchers: GraphSearchers, state: Any, arena: Heaps, room: int) -> None:
    old, start, offset = searchers.arena, searchers.usage.taken, _candidate_room(searchers)
    for begin, count in ((as_int64(0), state.candidates), (offset, state.unexpanded)):
        for slot in range(begin, begin + count):
            arena.keys[start + slot] = old.keys[state.start + slot]
            arena.items[start + slot] = old.items[state.start + slot]
    state.start, state.room = start, room
    searchers.usage.taken += room


@kernel
def _compact(searchers: GraphSearchers, arena: Heaps) -> None:
    for searcher in range(len(searchers.states)):
        state = searchers.states[searcher]
        _move(searchers, state, arena, as_int64(state.room))


@jitable
def _expand(searchers: GraphSearchers, searcher: int, parents: Array, root: int) -> bool:
    """Lines 6 to 13. Returns False, with nothing changed, if the arena is too full."""
    state, arena, links, marks = searchers.states[searcher], searchers.arena, searchers.links, searchers.marks
    offset, query = _candidate_room(searchers), as_int64(state.query)
    expanded = as_int64(arena.items[state.start + offset]) if state.has_begun else query
    count = 0
    for slot in range(1, links[expanded, 0] + 1):
        point = as_int64(links[expanded, slot])
        if find(parents, point) != root and marks[point] != searcher + 1:
            prefetch_point(searchers.rows, point)
            searchers.fresh[count] = point
            count += 1
    if offset + state.unexpanded + count > state.room:
        room = offset + 2 * (state.unexpanded + count)
        if searchers.usage.taken + room > len(arena.keys):
            searchers.usage.wanted = room
            return False
        _move(searchers, state, arena, room)
    if state.has_begun:
        pop(arena, state.start + offset, as_int64(state.unexpanded))
        state.unexpanded -= 1
    state.has_begun = 1
    for slot in range(count):
        point = as_int64(searchers.fresh[slot])
        weight = distance(searchers.rows, query, searchers.rows, point)
        if len(searchers.cores):
            weight = max(weight, searchers.cores[query], searchers.cores[point])
        if not (len(searchers.hidden) and searchers.hidden[point]):
            push(arena, state.start, as_int64(state.candidates), weight, point)
            state.candidates += 1
        push(arena, state.start + offset, as_int64(state.unexpanded), weight, point)
        state.unexpanded += 1
        marks[point] = searcher + 1
    for slot in range(min(state.unexpanded, 3)):  # the next two to be expanded are among these
        prefetch(address(links) + arena.items[state.start + offset + slot] * links.strides[0], links.strides[0])
    return True


@jitable
def next_in_graph(searchers: GraphSearchers, searcher: int, parents: Array) -> tuple[float, int]:
    """A searcher's next weight and point. It neither yields nor walks through its query's set in ``parents``."""
    state, arena = searchers.states[searcher], searchers.arena
    root = find(parents, as_int64(state.query))
    if state.candidates <= searchers.ef:
        for slot in range(state.candidates):
            searchers.marks[arena.items[state.start + slot]] = searcher + 1
    expansions = 0
    while state.candidates <= searchers.ef and (state.unexpanded or not state.has_begun):
        expansions += 1
        if expansions > _MOST_EXPANSIONS or not _expand(searchers, searcher, parents, root):
            return 0.0, PAUSED
    while state.candidates:
        weight, point = pop(arena, state.start, as_int64(state.candidates))
        state.candidates -= 1
        # Yielding a point that has joined the cluster meanwhile does nothing but time the next expansion.
        if (state.candidates <= searchers.ef and state.unexpanded) or find(parents, point) != root:
            return weight, point
    state.room = 0
    return 0.0, DRY


@kernel
def take(searchers: GraphSearchers, parents: Array, weights: Array, points: Array) -> tuple[int, bool]:
    """Fill the lists from the first searcher, up to a pause. Returns how many it gave, and whether it is dry."""
    for count in range(len(points)):
        weights[count], points[count] = next_in_graph(searchers, as_int64(0), parents)
        if points[count] < 0:
            return count, points[count] == DRY
    return len(points), False
