"""The number of differing bits, in Python and in the command; and thresholds that a share cannot reach."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from commands import facts, refusal
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_exact_tree, distances, reachability

import spanlink


def hashes(rows=300):
    """64-bit words, of which each one in the second half is two bits or fewer from one in the first."""
    rng = np.random.default_rng(0)
    first = rng.integers(2**64, size=rows // 2, dtype=np.uint64)
    flips = np.uint64(1) << rng.integers(64, size=(2, len(first)), dtype=np.uint64)
    return np.concatenate([first, first ^ flips[0] ^ flips[1]])


@given(
    st.integers(0, 2**32),
    st.integers(3, 300),
    st.integers(1, 40),
    st.sampled_from(["i1", "u1", ">u2", "i4", "i8", "u8"]),
    st.sampled_from([1, 3]),
)
def test_bits_equal_scipys_hamming_of_the_unpacked_rows(seed, rows, words, dtype, min_samples):
    raw = np.random.default_rng(seed).integers(256, size=(rows, words * np.dtype(dtype).itemsize), dtype=np.uint8)
    bits = np.unpackbits(raw, axis=1)
    expected = reachability(np.rint(distances(bits, "hamming") * bits.shape[1]), min_samples)
    for X in (raw.view(dtype), np.asfortranarray(raw.view(dtype)), bits.astype(bool)):
        assert_exact_tree(spanlink.fit(X, "bits", min_samples=min_samples), expected)


def test_hashes_in_every_form_give_one_tree():
    X = hashes()
    expected = spanlink.fit(X, "bits")
    assert_exact_tree(expected, distances(X[:, None], "bits"))
    assert expected.cut(distance=2).tolist() == 2 * list(range(150))
    np.testing.assert_array_equal(spanlink.linkage(X, metric="bits"), expected.linkage)
    text = pd.Series([f"{word:016x}" for word in X.tolist()])
    forms = X.view(np.int64), X.tolist(), X.astype(object), pd.Series(X), pd.DataFrame({"hash": X}), text
    for form in (*forms, da.from_array(X, chunks=70)):
        np.testing.assert_array_equal(spanlink.fit(form, "bits").heights, expected.heights)
    mixed = pd.DataFrame({"high": X, "low": X.view(np.int64)})
    np.testing.assert_array_equal(spanlink.fit(mixed, "bits").heights, 2 * expected.heights)


def test_new_hashes_find_their_near_copies():
    old, new = np.split(hashes(), 2)
    assert spanlink.nearest(old, new.tolist(), metric="bits")[1].ravel().tolist() == list(range(150))
    model = spanlink.SingleLinkage(None, distance_threshold=3, metric="bits").fit(old)
    assert model.predict(new).tolist() == list(range(150))
    assert model.partial_fit(new[:9].view(np.int64)).labels_[150:].tolist() == list(range(9))
    with pytest.raises(ValueError, match="packed as 32 bits to a value, but the fitted ones as 64"):
        model.predict(new.astype(np.uint32))


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.array([[0.5, 1.0]]), "0.5 at row 0, column 0.*X > 0"),
        ([1, 2**64], "at row 1, column 0.*at most 64 bits"),
        (["ff", "0f"], "hexadecimal"),
        ([], "no rows"),
    ],
)
def test_bits_need_integers(X, cause):
    with pytest.raises(ValueError, match=cause):
        spanlink.fit(X, "bits")


@pytest.mark.parametrize("spelling", ["{:016x}", "0x{:016X}", "{}", "{:064b}"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_the_command_reads_hashes_as_text(spelling, has_ids, tmp_path):
    lines = [f"{row}.png," * has_ids + spelling.format(word) for row, word in enumerate(hashes().tolist())]
    path, tree = tmp_path / "hashes.csv", tmp_path / "hashes.tree"
    path.write_text("\n".join(["file,phash"] * has_ids + lines))
    assert facts("cluster", path, "-m", "bits", "-d", 2, "-t", tree)["labels"]["cluster"] == 2 * list(range(150))
    assert facts("audit", tree, path)["violating"] == 0


def test_signed_text_must_show_its_width(tmp_path):
    path = tmp_path / "words.csv"
    path.write_text("id,word\na,-1\nb,127\n")
    assert "words of 64 bits or of fewer" in refusal("cluster", path, "-m", "bits")
    path.write_text(f"id,word\na,-1\nb,{2**63 - 1}\n")
    assert facts("cluster", path, "-m", "bits")["total_weight"] == 1


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice"])
def test_a_share_cannot_be_cut_above_one(metric, tmp_path):
    X = np.eye(4, dtype=bool)
    tree = spanlink.fit(X, metric, max_distance=1)
    for name, call in {
        "distance": lambda: tree.cut(distance=[0.5, 5]),
        "max_distance": lambda: spanlink.fit(X, metric, max_distance=5),
        "distance_threshold": lambda: spanlink.SingleLinkage(None, distance_threshold=5, metric=metric).fit(X),
        "cut_distance": lambda: spanlink.HDBSCAN(2, metric=metric).fit(X).dbscan_clustering(5),
    }.items():
        with pytest.raises(ValueError, match=f'^{name} is 5, but {metric} is the share.*metric="bits"'):
            call()
    assert not tree.cut(distance=tree.max_distance).any()
    assert not spanlink.fit(X, metric).cut(distance=np.inf).any()
    np.save(tmp_path / "rows.npy", X)
    assert "--metric bits" in refusal("cluster", tmp_path / "rows.npy", "-m", metric, "-d", 5)
