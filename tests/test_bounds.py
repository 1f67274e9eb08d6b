"""The contract of each metric's codes, on every processor that can run here: no pair under a threshold is filtered."""

import numpy as np
import pytest
from llvmlite import binding, ir
from reference import SHAPES
from scipy import sparse

from spanlink.runtime.compile import kernel
from spanlink.runtime.processors import I64, available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import keys, limit, pack, tile
from spanlink.space.codes.float_tile import TERMS, emit_dense, emit_sparse
from spanlink.space.codes.steps import STEPS
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_ROWS, emit_body, vector_routines
from spanlink.space.inputs import open_space

STEP_CASES = {
    "sum": ("cityblock", {}),
    "greatest": ("chebyshev", {}),
    "power": ("minkowski", {"p": 2.5}),
    "unequal": ("allelic", {"max_missing": 1}),
    "overlap": ("jaccard", {}),
    "dice": ("dice", {}),
    "differing": ("bits", {}),
}


@kernel
def _all_keys(codes, rows, panel, limits, masks, by_tile, by_list):
    pack(codes, rows, PANEL, panel)
    tile(codes, rows, PANEL, panel, limits, 0, masks, by_tile)
    for query in range(PANEL):
        keys(codes, codes, query, rows, PANEL, by_list[query])


@kernel
def _limits(codes, thresholds, errors, out):
    for i in range(PANEL):
        for j in range(PANEL):
            out[i, j] = limit(codes, thresholds[i, j], errors[i] + errors[j])


def coded(X, metric, options):
    """The codes of the first points, and their true distances."""
    with Workers(1) as workers:
        space = open_space(X, metric, options, workers)
        assert len(space) >= PANEL
        ends = np.indices((PANEL, PANEL)).reshape(2, -1).T
        codes = space.encode(np.random.default_rng(0), workers, np.inf)
        return space, codes, space.distances(ends, workers).reshape(PANEL, PANEL)


def all_keys(codes):
    found = np.zeros((2, PANEL + TILE_ROWS, PANEL), np.int32)
    scratch = codes.panels(1), np.full(PANEL, NO_LIMIT, np.int32), np.empty(PANEL + TILE_ROWS, np.int64)
    _all_keys(codes.record, np.arange(PANEL, dtype=np.int32), *scratch, *found)
    return found[:, :PANEL]


def passes(codes, thresholds):
    limits = np.empty((PANEL, PANEL), np.int64)
    _limits(codes.record, thresholds, codes.errors, limits)
    return all_keys(codes) < limits


@pytest.mark.parametrize("processor", available(), ids=lambda processor: processor.name)
@pytest.mark.parametrize("step", STEP_CASES)
def test_processors_agree(step, processor):
    for columns in (21, 203):
        X = np.random.default_rng(0).integers(256, size=(PANEL, columns))
        _, codes, _ = coded(X > 100 if step in ("overlap", "dice") else X, *STEP_CASES[step])
        expected = all_keys(codes)[0]
        for name, value in vector_routines(step, processor).items():
            codes.record[name] = value
        # Float sums differ with their order, and with fused multiplication.
        assert np.abs(all_keys(codes) - expected).max() <= (256 if step == "power" else 0)


@pytest.mark.parametrize(
    ("metric", "options", "kind"),
    [
        (metric, {}, np.asarray)
        for metric in ("cityblock", "chebyshev", "hamming", "jaccard", "dice", "braycurtis", "canberra")
    ]
    + [("minkowski", {"p": p}, np.asarray) for p in (0.1, 1.01, 3, 12, 13)]
    + [(metric, {}, sparse.csr_array) for metric in ("cosine", "euclidean", "jaccard")],
)
def test_no_pair_just_under_its_threshold_is_filtered(metric, options, kind):
    rng = np.random.default_rng(0)
    for shape in SHAPES.values():
        X = shape(rng, 400, 37) * (rng.random((400, 37)) < 0.6)
        _, codes, lengths = coded(kind(X), metric, options)
        assert passes(codes, np.nextafter(lengths, np.inf)).all()


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "hamming", "allelic", "bits"])
def test_ties_of_small_integers_do_not_pass(metric):
    _, codes, lengths = coded(np.random.default_rng(0).integers(1, 256, size=(PANEL, 49)), metric, {})
    assert not passes(codes, lengths).any()


def test_bits_that_share_nothing_do_not_pass_at_one():
    _, codes, lengths = coded(np.eye(PANEL) + np.eye(PANEL, k=1), "jaccard", {})
    np.testing.assert_array_equal(passes(codes, np.ones_like(lengths)), [lengths < 1] * 2)


def compile_for_arm(parameters, emit):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this LLVM has no Arm target")
    function = ir.Function(ir.Module(), ir.FunctionType(I64, parameters), "body")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit(builder, list(function.args)) or I64(0))
    module = binding.parse_assembly(str(function.module))
    module.verify()
    return target.create_target_machine(features="+neon,+dotprod").emit_assembly(module)


@pytest.mark.parametrize("step", [step for step in STEPS if step != "wrappeddot"])
@pytest.mark.parametrize(("body", "count"), [("tile", 9), ("keys", 9)])
def test_steps_compile_to_arm_vectors(step, body, count):
    code = compile_for_arm([I64] * count, lambda builder, words: emit_body(builder, body, step, "arm-dotprod", words))
    assert ".16b" in code


@pytest.mark.parametrize("bits", [32, 64])
def test_the_float_tiles_compile_to_arm_vectors(bits):
    assert "fmla" in compile_for_arm([I64] * 5, lambda builder, words: emit_sparse(builder, bits, words))
    for term in TERMS:

        def emit(builder, words, term=term):
            emit_dense(builder, term, bits, "arm-dotprod", words[:5], words[5])

        assert (".4s" if bits == 32 else ".2d") in compile_for_arm([I64] * 5 + [ir.DoubleType()], emit)
