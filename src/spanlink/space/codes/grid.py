"""Signed-byte codes for the p-norms, which no rotation preserves: each column is centred, clipped and rounded.

Clipping moves no two rows apart in any column, so the norm of two codes' difference, less both rows' errors, is a lower
bound. Rows of small integers lie on the grid: their keys are exact, and a tie does not pass.
"""

import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, kernel, routine
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, float_limit
from spanlink.space.codes.floats import float_coders
from spanlink.space.codes.steps import STEPS, Power
from spanlink.space.codes.tiles import LIMIT_SIGNATURE, NO_LIMIT, vector_routines
from spanlink.space.validation import block_rows

_SAMPLE_ROWS, _SAMPLE_VALUES = 1024, 2**19
_MOST_COLUMNS = 2**21  # so many differences of bytes fit in a key. Leaving the rest out keeps a lower bound.
_BLUR = 16.0  # typical errors, as for the Quantiser
_ALLOWANCE = 1e-9  # of a cell, for the arithmetic behind each value that is not exactly on the grid


class Grid(Coder):
    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator, p: float) -> None:
        self._width = width = min(space.width, _MOST_COLUMNS)
        size = min(len(points), _SAMPLE_ROWS, max(16, _SAMPLE_VALUES // width))
        self._fit_cells(space.embed(np.sort(rng.choice(points, size, replace=False)))[:, :width])
        self.words, self._p = -(-width // 4), p
        # The greatest difference bounds every norm, and closely for a high power.
        self._step = "sum" if p == 1 else "power" if p <= Power.HIGHEST else "greatest"
        if self._step == "power":
            limit = float_limit(1 / self._cell, p, Power.excess(width))
        else:
            limit = {"limit": routine(_limit, LIMIT_SIGNATURE), "scale": self._cell}
        self.fields = vector_routines(self._step, available()[0]) | limit
        self.finer = float_coders(space, p)
        self.pair_cost, self.distance_cost = STEPS[self._step].cost(self.words), self.finer.distance_cost
        self.blur = 0.0 if self._is_binary else _BLUR * self._cell * width ** (1 / max(p, 1)) / 3

    def _fit_cells(self, sample: Array) -> None:
        halves = np.sort(sample, axis=0) / 2  # whose sums and differences cannot overflow
        # A few far values are clipped rather than allowed to coarsen every cell.
        few = len(sample) // 256 + (len(sample) >= 32)
        low, high = halves[few], halves[-1 - few]
        if not 0 < (high - low).max() < (halves[-1] - halves[0]).max() / 1.5:
            low, high = halves[0], halves[-1]
        self._centre, self._cell = low + high, max(float((high - low).max()) / 127.5, 2.0**-1000)
        binary = 2.0 ** math.ceil(math.log2(self._cell))
        self._is_binary = not np.fmod(sample[:16], binary).any()
        self.span = 255 * self._cell / binary if self._is_binary else 255.0
        if self._is_binary:
            self._cell = binary
            self._centre -= np.fmod(self._centre, binary) - binary * (np.fmod(self._centre, binary) > 0)

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table, errors = self.blank(len(points)), np.empty(len(points), np.float32)
        code_bytes = table.view(np.int8)

        def encode_block(part: slice) -> None:
            block = space.embed(points[part])
            _round_rows(block, self._centre, self._cell, self._is_binary, code_bytes[part])
            residues = block[:, : self._width]
            errors[part] = residues.sum(axis=1) if self._step == "sum" else residues.max(axis=1)
            if self._step == "power":  # whose keys allow for the rounding themselves
                errors[part], table[part, self.words] = 0, np.float32(self._p).view(np.int32)
            elif self._step == "sum":
                table[part, self.words : self.words + 2] = code_bytes[part, : self._width].sum(axis=1)[:, None]

        workers.each_block(encode_block, len(points), block_rows(space.width))
        return Codes(self, table, points, errors)


def _limit(codes: Any, threshold: float, slack: float) -> int:
    reach = min(threshold / codes.scale + slack, NO_LIMIT)
    if slack == 0:
        return max(math.ceil(reach), threshold > 0)
    return int(min(reach * (1 + 1e-6) + 1, NO_LIMIT))


@kernel
def _round_rows(block: Array, centre: Array, cell: float, is_binary: bool, code_bytes: Array) -> None:
    """Leaves each value's rounding error in the block."""
    for row in range(len(block)):
        for column in range(len(centre)):
            value = block[row, column]
            place = (value - centre[column]) / cell
            code = np.rint(127.0 if place > 127 else -128.0 if place < -128 else place)
            code_bytes[row, column] = np.int32(code)
            # Only cells of a power of two divide without rounding, so only they can leave no error at all.
            is_clipped = (place > 127) | (place < -128)
            is_exact = is_binary & (is_clipped | (centre[column] + code * cell == value))
            block[row, column] = (0.0 if is_clipped else abs(place - code)) + (0.0 if is_exact else _ALLOWANCE)
