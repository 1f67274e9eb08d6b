"""Codes: compact stand-ins for points, whose integer keys bound the true distance from below.

The contract, for every metric: if two points are closer than t, then the key of their code rows is under
``limit(codes, t, slack)``, where slack is at least the sum of both rows' ``errors``. Codes only ever filter and rank;
each height comes from the true distance.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanlink.runtime.bits import float_bits
from spanlink.runtime.compile import Array, jitable, kernel, routine
from spanlink.runtime.memory import address, aligned, call, prefetch, record
from spanlink.runtime.workers import Workers
from spanlink.space.codes.tiles import CODES, LIMIT_SIGNATURE, PANEL


@dataclass(frozen=True)
class Demand:
    """What codes will be used for, so that their width can suit it."""

    pairs_per_row: float = np.inf  # compared through tiles; all of them by default
    ceiling: float = np.inf  # the largest distance that matters


class Coder(ABC):
    """A way of coding rows, fitted to some points. It also codes new rows, so that they compare with those."""

    words: int
    fields: dict[str, Any]  # of the CODES record: the routines, and the limit routine's parameters
    linear = False  # whether code rows are signed bytes in a Euclidean space, with meaningful means and directions
    is_narrowed = False  # whether it leaves out something of the rows to save time
    largest = 0  # of a linear coder: the greatest magnitude of a byte
    span = 0.0  # of a coder with a blur: the widest range of one byte among the rows that it was fitted to
    blur = 0.0  # below this distance the codes filter badly, and a coder fitted to fewer points could do better

    @abstractmethod
    def encode(self, space: Any, points: Array, workers: Workers) -> "Codes":
        """Code row r stands for ``points[r]`` of the space."""

    def widened(self) -> "Coder":
        """A coder with longer codes and a tighter bound. Only a narrowed coder has one."""
        raise NotImplementedError

    def blank(self, count: int) -> Array:
        """Zeroed code rows, with room for their two terms, padded so that few straddle a cache line."""
        return aligned((count, -(-(self.words + 2) // 8) * 8), np.int32)

    def panel_words(self, table: Array) -> int:
        """The size of a panel that any of these code rows can be packed into."""
        return (self.words + 1) * PANEL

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

    def take(self, rows: Array) -> "Codes":
        table = aligned((len(rows), self.table.shape[1]), np.int32)
        self.table.take(rows, axis=0, out=table, mode="clip")
        return Codes(self.coder, table, self.points[rows], self.errors[rows])

    def rearrange(self, rows: Array) -> None:
        """Put the code rows in another order, in place."""
        self.table[:], self.errors[:] = self.table.take(rows, axis=0), self.errors[rows]
        self.points = self.points[rows]

    def limit(self, threshold: float, slack: float = 0.0) -> int:
        return _limit(self.record, float(threshold), float(slack))

    def panels(self, count: int) -> Array:
        """Scratch space for ``count`` packed panels."""
        return aligned((count, int(self.record["panel_words"])), np.int32)


def float_limit(
    scale: float = 1.0, power: float = 1.0, excess: float = 1.0, ties_at_one: bool = False
) -> dict[str, Any]:
    """The limit fields for float keys (see ``float_key``) of at most ``excess * (scale * distance) ** power``.

    With ``ties_at_one``, pairs at distance 1, which share nothing and may be most pairs, do not pass a threshold of 1.
    No nearer pair's key may then round to 1.
    """
    return {"limit": routine(_float_limit, LIMIT_SIGNATURE), "parameters": (scale, power, excess, ties_at_one)}


def _float_limit(codes: Any, threshold: float, slack: float) -> int:
    scale, power, excess, ties_at_one = (
        codes.parameters[0],
        codes.parameters[1],
        codes.parameters[2],
        codes.parameters[3],
    )
    reach = scale * threshold
    reach = reach if power == 1 else reach * reach if power == 2 else reach**power
    # The last factor covers the rounding of the true distance.
    reach = excess * reach * (1 + 1e-8)
    if ties_at_one and threshold <= 1:
        reach = min(reach, 1 - 2.0**-24)
    return (float_bits(np.float32(reach)) >> 1) + 1


@jitable
def pack(codes: Any, columns: Any, count: int, panel: Any) -> None:
    """Turn up to PANEL code rows, listed as int32, into a panel. Give the unused columns a limit of -NO_LIMIT."""
    call(np.int64, codes.pack, (codes, columns, count, panel))


@jitable
def tile(codes: Any, rows: Any, begin: int, end: int, panel: Any, limits: Any, keys: Any, masks: Any) -> int:
    """Compare ``rows[begin:end]`` with a panel, TILE_ROWS at a time, until a key is under its column's limit.

    Returns the position of that tile's first row, or ``end``. Bit c of ``masks[r]`` marks a hit between the tile's
    row r and column c, and its key is ``keys[r * PANEL + c]``. Masks of rows past ``end`` are to be ignored.
    """
    return call(np.int64, codes.tile, (codes, rows, begin, end, panel, limits, keys, masks))


@jitable
def keys(codes: Any, queries: Any, query: int, rows: Any, count: int, out: Any) -> None:
    """The int32 keys of one code row of ``queries`` against a list of code rows, which it prefetches."""
    call(np.int64, codes.keys, (codes, queries, query, rows, count, out))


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
