"""The vector code that compares code rows, written once for every step and processor.

A code row is ``words`` 32-bit words, then a row term and a column term (see ``Step``). A panel is 64 code rows turned
on their side, ``[word][column]``, with their column terms as a last word. A tile holds the sums of 6 rows against a
panel in registers: 24 of AVX-512's 32, which leaves 4 for the panel's word and 1 for the row's.

Arm's matrix instruction takes two words at a time. For it, the panel holds ``[pair of words][column][word]``, and then
an odd last word and the terms as above.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.compile import routine
from spanlink.runtime.memory import CACHE_LINE, emit_prefetch, intrinsic, pointer
from spanlink.runtime.processors import I32, I64, PROCESSORS, Processor, splat
from spanlink.space.codes.steps import STEPS, Dot

PANEL = 64
TILE_ROWS = 6
NO_LIMIT = 2**30  # keys lie strictly between -NO_LIMIT and NO_LIMIT
_PREFETCH_AHEAD = 12  # rows; about as many cache misses as a core keeps in flight

# What compiled code knows of a table of code rows. The routines are called by the functions of their names in coder.py.
_ROUTINES = ("pack", "tile", "keys", "pair_keys", "limit")
_LAYOUT = ("data", "stride", "words", "flip", "panel_words", "errors", "features", "is_share")
# A coder's limit routine says what these mean to it.
_PARAMETERS = ("worst_error", "scale", "factor", "pad", "root", "power", "excess", "least")
CODES = np.dtype([(name, np.int64) for name in _ROUTINES + _LAYOUT] + [(name, np.float64) for name in _PARAMETERS])
CODES_TYPE = numba.from_dtype(CODES)
_WORD = types.int64
PACK_SIGNATURE = _WORD(CODES_TYPE, *[_WORD] * 3)
TILE_SIGNATURE = _WORD(CODES_TYPE, *[_WORD] * 7)
KEYS_SIGNATURE = _WORD(CODES_TYPE, CODES_TYPE, *[_WORD] * 4)
LIMIT_SIGNATURE = _WORD(CODES_TYPE, types.float64, types.float64)


def _pairs_words(step: str, processor: Processor) -> bool:
    return STEPS[step] is Dot and processor.matrix_add is not None


class _Emitter:
    """Shorthand for address arithmetic and vectors. Offsets count 32-bit words."""

    def __init__(self, builder: Any, step: str, processor: str) -> None:
        self.builder = builder
        self.processor = PROCESSORS[processor]
        self.step = STEPS[step](builder, self.processor)
        self.vector = ir.VectorType(I32, self.processor.lanes)
        self.pairs_words = _pairs_words(step, self.processor)

    def at(self, base: Any, *offsets: Any) -> Any:
        if base.type == I64:
            base = self.builder.inttoptr(base, I32.as_pointer())
        for offset in offsets:
            base = self.builder.gep(base, [I64(offset) if isinstance(offset, int) else offset])
        return base

    def load(self, kind: Any, base: Any, *offsets: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.at(base, *offsets), kind.as_pointer()), align=4)

    def store(self, value: Any, base: Any, *offsets: Any, align: int = 4) -> None:
        self.builder.store(value, self.builder.bitcast(self.at(base, *offsets), value.type.as_pointer()), align=align)

    def splat(self, word: Any) -> Any:
        return splat(self.builder, word, self.vector.count)

    def pick(self, first: Any, second: Any, lanes: list[int]) -> Any:
        """Some of the lanes of two vectors, which are numbered in a row."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))

    def code_row(self, data: Any, stride: Any, rows: Any, position: Any, end: Any) -> Any:
        """The code row at a position in a list of rows; the last one, past its end."""
        last = self.builder.sub(end, I64(1))
        position = self.builder.select(self.builder.icmp_signed("<", position, last), position, last)
        return self.at(data, self.builder.mul(self.builder.sext(self.load(I32, rows, position), I64), stride))

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, value)

    def update(self, variable: Any, operation: Any, *operands: Any) -> None:
        self.builder.store(operation(self.builder.load(variable), *operands), variable)

    def bits(self, conditions: list[Any]) -> Any:
        """An integer with one bit for each lane of some vectors of conditions."""
        while len(conditions) > 1:
            lanes = list(range(2 * conditions[0].type.count))
            conditions = [self.pick(*pair, lanes) for pair in zip(conditions[::2], conditions[1::2], strict=True)]
        return self.builder.bitcast(conditions[0], ir.IntType(conditions[0].type.count))

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, start, stop, I64(step)) as (index, _):
            yield index


def _emit_word_pairs(emit: _Emitter, rows: list[Any], words: Any, panel: Any, columns: list[Any], totals: Any) -> None:
    """Add the products of an even number of words to a strip's totals, by blocks of two rows and two columns."""
    builder, two_words = emit.builder, ir.VectorType(I32, 2)
    matrix_add: Any = emit.processor.matrix_add
    blocks = [[emit.variable(emit.vector(None)) for _ in rows[::2]] for _ in range(2 * len(columns))]
    with emit.loop(I64(0), words, 2) as word:
        values = [emit.load(two_words, row, word) for row in rows]
        pairs = [emit.pick(values[row], values[row + 1], [0, 1, 2, 3]) for row in range(0, len(rows), 2)]
        for number, sums in enumerate(blocks):
            vector = emit.load(emit.vector, panel, builder.mul(word, I64(PANEL)), columns[0], columns[0], 4 * number)
            for block, pair in zip(sums, pairs, strict=True):
                emit.update(block, functools.partial(matrix_add, builder), pair, vector)
    for row, row_totals in enumerate(totals):
        for total, left, right in zip(row_totals, blocks[::2], blocks[1::2], strict=True):
            lanes = [lane + 2 * (row % 2) for lane in (0, 1, 4, 5)]
            emit.update(
                total, builder.add, emit.pick(builder.load(left[row // 2]), builder.load(right[row // 2]), lanes)
            )


def _emit_strip(emit: _Emitter, rows: list[Any], words: Any, panel: Any, columns: list[Any]) -> list[list[Any]]:
    """Finished keys, less their offsets, of some rows against as many of a panel's columns as fit in registers."""
    builder, step = emit.builder, emit.step
    totals = [[emit.variable(step.start(emit.splat(emit.load(I32, row, words)))) for _ in columns] for row in rows]
    paired = builder.and_(words, I64(-2)) if emit.pairs_words else I64(0)
    if emit.pairs_words:
        _emit_word_pairs(emit, rows, paired, panel, columns, totals)
    with emit.loop(paired, words) as word:
        vectors = [emit.load(emit.vector, panel, builder.mul(word, I64(PANEL)), column) for column in columns]
        for row, row_totals in zip(rows, totals, strict=True):
            value, term = emit.splat(emit.load(I32, row, word)), emit.splat(emit.load(I32, row, words))
            for total, vector in zip(row_totals, vectors, strict=True):
                emit.update(total, step.add, vector, value, term)
    terms = [emit.load(emit.vector, panel, builder.mul(words, I64(PANEL)), column) for column in columns]
    return [
        [
            step.finish(builder.load(total), emit.splat(emit.load(I32, row, words)), term)
            for total, term in zip(row_totals, terms, strict=True)
        ]
        for row, row_totals in zip(rows, totals, strict=True)
    ]


def _emit_tile(emit: _Emitter, *arguments: Any) -> Any:
    """It has no branch that depends on the data: a misprediction would cost as much as a whole tile of short codes."""
    data, stride, words, row_list, count, panel, limit_list, mask_list, key_list = arguments
    builder, lanes = emit.builder, emit.vector.count
    with emit.loop(I64(0), I64(PANEL), lanes * emit.processor.vectors) as strip:
        columns = [builder.add(strip, I64(lanes * vector)) for vector in range(emit.processor.vectors)]
        strip_masks = builder.add(mask_list, builder.udiv(strip, I64(8)))
        with emit.loop(I64(0), count, TILE_ROWS) as first:
            places = [builder.add(first, I64(offset)) for offset in range(TILE_ROWS)]
            rows = [emit.code_row(data, stride, row_list, place, count) for place in places]
            keys = _emit_strip(emit, rows, words, panel, columns)
            terms = [emit.load(emit.vector, panel, builder.mul(words, I64(PANEL)), column) for column in columns]
            offsets = [emit.step.offset(term) for term in terms]
            limits = [builder.sub(emit.load(emit.vector, limit_list, c), offsets[v]) for v, c in enumerate(columns)]
            for place, row_keys in zip(places, keys, strict=True):
                below = [builder.icmp_signed("<", *pair) for pair in zip(row_keys, limits, strict=True)]
                emit.store(emit.bits(below), strip_masks, place, place, align=1)
            with builder.if_then(builder.icmp_signed("!=", key_list, I64(0))):
                for place, row_keys in zip(places, keys, strict=True):
                    for key, column, offset in zip(row_keys, columns, offsets, strict=True):
                        emit.store(builder.add(key, offset), key_list, builder.mul(place, I64(PANEL)), column)
    return count


def _emit_key(emit: _Emitter, words: Any, flip: Any, query: Any, row: Any) -> Any:
    builder, step, lanes = emit.builder, emit.step, emit.vector.count
    flips, zero = emit.splat(builder.trunc(flip, I32)), emit.vector(None)
    column_term, row_term = emit.splat(emit.load(I32, query, words, 1)), emit.splat(emit.load(I32, row, words))
    # The last vector of a row may run over its terms; those lanes are zeroed.
    whole = builder.and_(builder.sub(words, I64(1)), I64(-lanes))
    left = emit.splat(builder.trunc(builder.sub(words, whole), I32))
    inside = builder.icmp_signed("<", emit.vector(list(range(lanes))), left)
    query_tail = builder.select(inside, builder.xor(emit.load(emit.vector, query, whole), flips), zero)
    row_tail = builder.select(inside, emit.load(emit.vector, row, whole), zero)
    total = emit.variable(step.add(zero, query_tail, row_tail, row_term))
    with emit.loop(I64(0), whole, lanes) as word:
        column = builder.xor(emit.load(emit.vector, query, word), flips)
        emit.update(total, step.add, column, emit.load(emit.vector, row, word), row_term)
    summed = builder.add(emit.splat(step.across(builder.load(total))), step.start(row_term))
    key = builder.add(step.finish(summed, row_term, column_term), step.offset(column_term))
    return builder.extract_element(key, I32(0))


def _emit_keys(emit: _Emitter, *arguments: Any, in_pairs: bool = False) -> Any:
    """``query`` is one code row of the queries or, ``in_pairs``, a list with one for each row."""
    data, stride, words, flip, queries, query, row_list, count, key_list = arguments
    builder = emit.builder

    def prefetch(position: Any) -> None:
        with builder.if_then(builder.icmp_signed("<", position, count)):
            row = emit.code_row(data, stride, row_list, position, count)
            with emit.loop(I64(0), stride, CACHE_LINE // 4) as word:
                emit_prefetch(builder, builder.ptrtoint(emit.at(row, word), I64))
            emit_prefetch(builder, builder.ptrtoint(emit.at(row, words), I64))

    with emit.loop(I64(0), I64(_PREFETCH_AHEAD)) as position:
        prefetch(position)
    with emit.loop(I64(0), count) as position:
        prefetch(builder.add(position, I64(_PREFETCH_AHEAD)))
        if in_pairs:
            own = emit.code_row(queries, stride, query, position, count)
        else:
            own = emit.at(queries, builder.mul(query, stride))
        row = emit.code_row(data, stride, row_list, position, count)
        emit.store(_emit_key(emit, words, flip, own, row), key_list, position)
    return count


_EMITTERS: dict[str, Any] = {
    "tile": _emit_tile,
    "keys": _emit_keys,
    "pair_keys": functools.partial(_emit_keys, in_pairs=True),
}


def emit_body(builder: Any, body: str, step: str, processor: str, arguments: list[Any]) -> Any:
    """Write the tile's or the key list's code, whose arguments are all 64-bit words, with any LLVM builder."""
    return _EMITTERS[body](_Emitter(builder, step, processor), *arguments)


@intrinsic(prefer_literal=True)
def _body(typing: Any, body: Any, step: Any, processor: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.unpack_tuple(builder, values[3])
        return emit_body(builder, body.literal_value, step.literal_value, processor.literal_value, words)

    return types.int64(body, step, processor, arguments), emit


def _pack_routine(pairs_words: bool) -> int:
    def pack(codes: Any, column_list: int, count: int, panel_start: int) -> int:
        data, panel = pointer(codes.data, np.int32), pointer(panel_start, np.int32)
        columns = pointer(column_list, np.int32)
        words, flip = codes.words, codes.flip
        paired = words & -2 if pairs_words else 0
        for column in range(count):
            row = columns[column] * codes.stride
            for word in range(paired):
                panel[(word & -2) * PANEL + 2 * column + (word & 1)] = data[row + word] ^ flip
            for word in range(paired, words):
                panel[word * PANEL + column] = data[row + word] ^ flip
            panel[words * PANEL + column] = data[row + words + 1]
        return 0

    return routine(pack, PACK_SIGNATURE)


@functools.cache
def vector_routines(step: str, processor: Processor) -> dict[str, int]:
    """The fields of a CODES record that depend on the step and the processor."""
    name = processor.name

    def tile(codes: Any, rows: int, count: int, panel: int, limits: int, _: int, masks: int, keys: int) -> int:
        return _body(
            "tile", step, name, (codes.data, codes.stride, codes.words, rows, count, panel, limits, masks, keys)
        )

    def key_list(body: str) -> int:
        def keys(codes: Any, queries: Any, query: int, rows: int, count: int, out: int) -> int:
            arguments = (codes.data, codes.stride, codes.words, codes.flip, queries.data, query, rows, count, out)
            return _body(body, step, name, arguments)

        return routine(keys, KEYS_SIGNATURE)

    return {
        "pack": _pack_routine(_pairs_words(step, processor)),
        "tile": routine(tile, TILE_SIGNATURE),
        "keys": key_list("keys"),
        "pair_keys": key_list("pair_keys"),
        "flip": STEPS[step].flip(processor) * 0x01010101,
    }
