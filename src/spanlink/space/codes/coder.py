"""Codes: compact stand-ins for points, whose integer keys bound the true distance from below.

The contract, for every metric: if two points are closer than t, then the key of their code rows is under
``limit(codes, t, slack)``, where slack is at least the sum of both rows' ``errors``. Codes only ever filter and rank;
each height comes from the true distance.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from spanlink.runtime.bits import float_bits
from spanlink.runtime.compile import Array, jitable, kernel, routine
from spanlink.runtime.memory import address, aligned, call, prefetch, record
from spanlink.runtime.workers import Workers
from spanlink.space.codes.tiles import CODES, LIMIT_SIGNATURE, PANEL

_COPIED_BYTES = 2**18  # at a time


class Coder(ABC):
    """A way of coding rows, fitted to some points. It also codes new rows, so that they compare with those.

    A metric makes its coder from a space, the points, about how many pairs each point will be compared in, and a
    random generator.
    """

    stage = "wide"  # its name in a search's counters
    words: int
    fields: dict[str, Any]  # of the CODES record: the routines, and the limit routine's parameters
    pair_cost: float  # of one pair in its tile; see costs.py
    distance_cost: float  # of a true distance between two of its points
    finer: "Coder | None" = None  # a slower coder with a tighter bound, for the pairs that this one cannot tell apart
    blur = 0.0  # below this distance the codes filter badly
    span = 0.0  # of a coder that fits a scale: the widest range of one byte among the rows that it was fitted to
    has_quick_keys = True  # or the key of a lone pair takes a true distance
    linear = False  # whether code rows are signed bytes in a Euclidean space, with meaningful means and directions

    @abstractmethod
    def encode(self, space: Any, points: Array, workers: Workers) -> "Codes":
        """Code row r stands for ``points[r]`` of the space."""

    @property
    def finest(self) -> "Coder":
        return self if self.finer is None else self.finer.finest

    def shortened(self, space: Any, points: Array, thresholds: Array, pairs_per_row: float) -> "Coder | None":
        """A coder with shorter codes, if that saves time on so many pairs, judged by some points' thresholds."""
        return None

    def blank(self, count: int) -> Array:
        """Zeroed code rows, with room for their two terms, padded so that few straddle a cache line."""
        return aligned((count, -(-(self.words + 2) // 8) * 8), np.int32)

    def panel_words(self, table: Array) -> int:
        """The size of a panel that any of these code rows can be packed into."""
        return (self.words + 1) * PANEL

    def panels(self, count: int, words: int) -> Array:
        return aligned((count, words), np.int32)

    def from_bytes(self, values: Array) -> "Codes":
        """Codes that stand for no point, such as means. Only a linear coder has them."""
        raise NotImplementedError


class Codes:
    """A table of code rows."""

    def __init__(self, coder: Coder, table: Array, points: Array, errors: Array | None = None) -> None:
        self.coder, self.table, self.points = coder, table, points
        self.errors = np.zeros(len(table), np.float32) if errors is None else errors
        layout = {"stride": table.shape[1], "words": coder.words, "panel_words": coder.panel_words(table)}
        worst = self.errors.max(initial=0)
        self.record = record(CODES, data=table, errors=self.errors, worst_error=worst, **layout | coder.fields)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def bytes(self) -> Array:
        """The code rows as signed bytes, without their terms."""
        return self.table.view(np.int8)[:, : 4 * self.coder.words]

    def take(self, rows: Array, workers: Workers | None = None) -> "Codes":
        """Some of the code rows, in a new table. With workers, the threads copy them."""
        table = aligned((len(rows), self.table.shape[1]), np.int32)

        def copy(part: slice) -> None:
            self.table.take(rows[part], axis=0, out=table[part], mode="clip")

        if workers is None:
            copy(slice(None))
        else:
            workers.each_block(copy, len(rows), 1 + _COPIED_BYTES // table.strides[0])
        return Codes(self.coder, table, self.points[rows], self.errors[rows])

    def part(self, rows: slice) -> "Codes":
        """A view of consecutive code rows."""
        return Codes(self.coder, self.table[rows], self.points[rows], self.errors[rows])

    def rearrange(self, rows: Array, workers: Workers) -> None:
        """Put the code rows in another order, and free the old table."""
        vars(self).update(vars(self.take(rows, workers)))

    def limit(self, threshold: float, slack: float = 0.0) -> int:
        return _limit(self.record, float(threshold), float(slack))

    def panels(self, count: int) -> Array:
        """Scratch space for ``count`` packed panels, which must all meet rows of one table."""
        return self.coder.panels(count, int(self.record["panel_words"]))


def float_limit(scale: float = 1.0, power: float = 1.0, excess: float = 1.0, is_share: bool = False) -> dict[str, Any]:
    """The limit fields for float keys (see ``float_key``) of at most ``excess * (scale * distance) ** power``.

    If the distance is a share, pairs at 1, which have nothing in common and may be most pairs, do not pass a threshold
    of 1. No nearer pair's key may then round to 1.
    """
    limit = routine(_float_limit, LIMIT_SIGNATURE)
    return {"limit": limit, "scale": scale, "power": power, "excess": excess, "is_share": is_share}


def _float_limit(codes: Any, threshold: float, slack: float) -> int:
    reach = codes.scale * threshold
    # The last factor covers the rounding of the true distance.
    reach = codes.excess * (reach if codes.power == 1 else reach**codes.power) * (1 + 1e-8)
    if codes.is_share and threshold <= 1:
        reach = min(reach, 1 - 2.0**-24)
    return (float_bits(np.float32(reach)) >> 1) + 1


@jitable
def pack(codes: Any, columns: Any, count: int, panel: Any) -> None:
    """Turn up to PANEL code rows, listed as int32, into a panel. Give the unused columns a limit of -NO_LIMIT."""
    call(np.int64, codes.pack, (codes, columns, count, panel))


@jitable
def tile(codes: Any, rows: Any, count: int, panel: Any, limits: Any, thresholds: Any, masks: Any, keys: Any) -> None:
    """Compare ``count`` listed code rows with a panel. Bit c of ``masks[r]`` says that row r passes column c's limit.

    ``thresholds`` are the distances behind the limits, for tiles that are more precise than a key, or 0. Unless
    ``keys`` is 0, each key is stored at ``keys[r * PANEL + c]``. Both outputs need room for whole tiles of TILE_ROWS.
    """
    call(np.int64, codes.tile, (codes, rows, count, panel, limits, thresholds, masks, keys))


@jitable
def keys(codes: Any, queries: Any, query: int, rows: Any, count: int, out: Any) -> None:
    """The int32 keys of one code row of ``queries`` against a list of code rows, which it prefetches."""
    call(np.int64, codes.keys, (codes, queries, query, rows, count, out))


@jitable
def pair_keys(codes: Any, queries: Any, query_list: Any, rows: Any, count: int, out: Any) -> None:
    """The same, with a listed query for each row. Only codes of bytes have it."""
    call(np.int64, codes.pair_keys, (codes, queries, query_list, rows, count, out))


@jitable
def limit(codes: Any, threshold: float, slack: float) -> int:
    return call(np.int64, codes.limit, (codes, np.float64(threshold), np.float64(slack)))


@kernel
def _limit(codes: Any, threshold: float, slack: float) -> int:
    return limit(codes, threshold, slack)


@jitable
def prefetch_codes(codes: Any, rows: Array, begin: int, end: int) -> None:
    for position in range(begin, end):
        prefetch(codes.data + 4 * codes.stride * rows[position], 4 * codes.stride)


@jitable
def starting_at(items: Any, position: int) -> int:
    """The address of a position in a list of int32, to pass on as the rest of that list."""
    return address(items) + 4 * position
