"""Every processor's tile and key list against plain NumPy, and the codes' bound against true distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding, ir
from reference import SHAPES, assert_exact_tree, distances

import spanlink
from spanlink.runtime.compile import kernel
from spanlink.runtime.processors import I64, PROCESSORS, available
from spanlink.runtime.workers import Workers
from spanlink.space.codes import quantiser
from spanlink.space.codes.coder import keys, limit, pack, pair_keys, tile
from spanlink.space.codes.tiles import PANEL, TILE_ROWS, emit_body, vector_routines
from spanlink.space.inputs import open_space


@pytest.fixture(params=available(), ids=lambda processor: processor.name)
def processor(request, monkeypatch):
    monkeypatch.setattr(quantiser, "available", lambda: [request.param])
    return request.param


def encode(X, metric="euclidean"):
    with Workers() as workers:
        space = open_space(X, metric, {}, workers)
        return space, space.encode(np.random.default_rng(0), workers, np.inf)


@kernel
def _compare(codes, rows, panel, limits, masks, by_tile, by_list, in_pairs):
    pack(codes, rows, PANEL, panel)
    tile(codes, rows, len(rows), panel, limits, 0, masks, by_tile)
    for column in range(PANEL):
        keys(codes, codes, rows[column], rows, len(rows), by_list[column])
    pair_keys(codes, codes, rows, rows[1:], PANEL, in_pairs)


def compare(codes, rows, limits):
    """(columns, rows) keys by the tile and by the list, which of them pass, and each column's key to the next."""
    by_tile, by_list = np.empty((len(rows) + TILE_ROWS, PANEL), np.int32), np.empty((PANEL, len(rows)), np.int32)
    masks, in_pairs = np.empty(len(by_tile), np.int64), np.empty(PANEL, np.int32)
    _compare(codes.record, rows, codes.panels(1), limits, masks, by_tile, by_list, in_pairs)
    return by_tile[: len(rows)].T, by_list, masks[: len(rows)] >> np.arange(PANEL)[:, None] & 1, in_pairs


@kernel
def _limits(codes, thresholds, slacks, out):
    for pair in range(len(out)):
        out[pair] = limit(codes, thresholds[pair], slacks[pair])


@pytest.mark.parametrize("columns", [1, 4, 27, 64, 203])
def test_keys_are_half_the_squared_code_distance(processor, columns):
    rng, largest = np.random.default_rng(columns), processor.largest_code
    coder = encode(rng.normal(size=(9, columns)))[1].coder
    values = rng.choice([-largest, -largest, -1, 0, 5, largest, largest], size=(101, columns))
    rows = rng.permutation(101).astype(np.int32)
    codes, halves = coder.from_bytes(values), (values[rows] ** 2).sum(axis=1) // 2
    expected = (halves[:, None] + halves - values[rows] @ values[rows].T)[:PANEL]
    limits = np.quantile(expected, 0.05, axis=1).astype(np.int32)
    by_tile, by_list, passes, in_pairs = compare(codes, rows, limits)
    np.testing.assert_array_equal([by_tile, by_list], [expected, expected])
    np.testing.assert_array_equal(passes, expected < limits[:, None])
    np.testing.assert_array_equal(in_pairs, expected.diagonal(1))
    if processor.name == "avx2":
        codes.record["tile"] = vector_routines("wrappeddot", processor)["tile"]
        np.testing.assert_array_equal(compare(codes, rows, limits)[0], (expected + 1) % 2**16 - 1)


def test_each_processor_gives_the_exact_tree(processor):
    X = SHAPES["blobs"](np.random.default_rng(0), 2500, 40)
    assert_exact_tree(spanlink.fit(X), distances(X))


@given(
    st.integers(0, 2**32 - 1), st.sampled_from(list(SHAPES)), st.sampled_from(["euclidean", "sqeuclidean", "cosine"])
)
def test_no_pair_fails_the_limit_of_its_own_distance(seed, shape, metric):
    rng = np.random.default_rng(seed)
    space, codes = encode(SHAPES[shape](rng, rng.choice([50, 7000]), rng.choice([3, 70])), metric)
    ends = rng.integers(len(space), size=(20_000, 2))
    with Workers() as workers:
        lengths = space.distances(ends, workers)
    limits = np.empty(len(ends), np.int64)
    _limits(codes.record, lengths, codes.errors[ends].sum(axis=1, dtype=float), limits)
    first, second = codes.bytes[ends.T].astype(np.int64)
    assert (((first - second) ** 2).sum(axis=1) // 2 < limits).all()


@pytest.mark.parametrize(
    ("name", "triple", "instruction"),
    [
        ("avx512-vnni", "x86_64-unknown-linux-gnu", "vpdpbusd"),
        ("avx-vnni", "x86_64-unknown-linux-gnu", "vpdpbusd"),
        ("avx2", "x86_64-unknown-linux-gnu", "vpmaddubsw"),
        ("portable", "x86_64-unknown-linux-gnu", "pmaddwd"),
        ("arm-i8mm", "aarch64-unknown-linux-gnu", "smmla"),
        ("arm-dotprod", "aarch64-unknown-linux-gnu", "sdot"),
        ("portable", "aarch64-unknown-linux-gnu", "smull"),
    ],
)
@pytest.mark.parametrize(("body", "arity"), [("tile", 9), ("keys", 9)])
def test_each_processors_code_compiles_for_its_target(name, triple, instruction, body, arity):
    instruction = "sdot" if (instruction, body) == ("smmla", "keys") else instruction  # which pairs no rows
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), body)
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit_body(builder, body, "dot", name, list(function.args)))
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    features = ",".join(f"+{feature}" for feature in PROCESSORS[name].needs)
    assert instruction in binding.Target.from_triple(triple).create_target_machine(features=features).emit_assembly(
        parsed
    )
