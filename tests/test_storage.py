import dataclasses
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from reference import blobs

import spanlink

FIXTURE = Path(__file__).parent / "data" / "version1.spanlink"
ROWS, IDS = [[0, 0], [3, 4], [0, 0], [3, 5], [90, 90]], ["007", "it's", "", "naïve\n", "$x$"]


def assert_same(first, second):
    for field in dataclasses.fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        np.testing.assert_array_equal(a, b, strict=True)


def rewritten(path, header=None, compression=zipfile.ZIP_STORED, **members):
    """The fixture with other contents, under valid CRCs."""
    with zipfile.ZipFile(FIXTURE) as source, zipfile.ZipFile(path, "w", compression) as archive:
        members["header"] = json.dumps(json.loads(source.read("header.json")) | (header or {}))
        for name in source.namelist():
            archive.writestr(name, members.get(name.split(".")[0], source.read(name)))
    return path


def test_every_field_survives(tmp_path):
    X = blobs(np.random.default_rng(0), 50, 3)
    varied = dataclasses.replace(
        spanlink.fit(X, "cosine", "approximate", min_samples=3, max_distance=0.01, ids=range(50)),
        exact_above=0.005,
        exact_below=-np.inf,
        metric_options={"missing": ["-", 0], "max_missing": 0.1},
    )
    assert all(getattr(varied, field.name) is not field.default for field in dataclasses.fields(varied))
    for tree in (varied, spanlink.fit(X), spanlink.fit(X[:1]), spanlink.fit(X, max_distance=0)):
        tree.save(tmp_path / "tree")
        assert_same(spanlink.load(tmp_path / "tree"), tree)
    assert os.listdir(tmp_path) == ["tree"]


def test_version_1_still_loads_and_knows_its_data():
    tree = spanlink.load(FIXTURE)
    assert (tree.ids.tolist(), tree.heights.tolist(), tree.max_distance) == (IDS, [0, 1, 5], 10)
    assert tree.cut(distance=1).tolist() == [0, 1, 0, 1, 2]
    assert tree.verify(ROWS).is_exact


def test_any_damage_is_reported_or_harmless(tmp_path):
    whole, path, tree = FIXTURE.read_bytes(), tmp_path / "tree", spanlink.load(FIXTURE)
    for place in range(len(whole)):
        for flip in (1, 0xFF):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
            try:
                loaded = spanlink.load(path)
            except ValueError as error:
                loaded = str(error)
            if isinstance(loaded, str):
                assert "is damaged" in loaded
            else:
                assert_same(loaded, tree)
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="is damaged"):
            spanlink.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"edges": np.array([0, 1, 1, 2, 0, 2], "<i4").tobytes()},
        {"edges": np.array([0, 1, 1, 2, 2, 5], "<i4").tobytes()},
        {"edges": np.array([-1, 1, 1, 2, 2, 3], "<i4").tobytes()},
        {"edges": np.array([0, 1, 1, 2], "<i4").tobytes()},
        {"edges": b"odd"},
        {"heights": np.array([0, 2, 1], "<f8").tobytes()},
        {"heights": np.array([-1, 1, 2], "<f8").tobytes()},
        {"heights": np.array([0, 1, np.nan], "<f8").tobytes()},
        {"heights": np.array([0, 1, 11], "<f8").tobytes()},
        {"ids": '["one"]'},
        {"ids": "[1, 2, 3, 4, 5]"},
        {"header": {"n_rows": 2**40}},
        {"header": {"n_rows": "5"}},
        {"header": {"min_samples": 0}},
        {"header": {"exact_above": "nan"}},
        {"header": {"metric_options": []}},
        {"header": {"format": "other"}},
        {"compression": zipfile.ZIP_DEFLATED},
    ],
)
def test_impossible_contents_are_refused(tmp_path, change):
    assert spanlink.load(rewritten(tmp_path / "tree")).n_rows == 5
    with pytest.raises(ValueError, match="is damaged"):
        spanlink.load(rewritten(tmp_path / "tree", **change))


def test_a_newer_version_says_so(tmp_path):
    with pytest.raises(ValueError, match=r"version 2 .* upgrade"):
        spanlink.load(rewritten(tmp_path / "tree", {"version": 2}))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("disk full")

    (tmp_path / "tree").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="tree: disk full"):
        spanlink.load(FIXTURE).save(tmp_path / "tree")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and links")
def test_saving_keeps_permissions_and_links(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    spanlink.load(FIXTURE).save(tmp_path / "link")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert spanlink.load(tmp_path / "private").n_rows == 5


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        spanlink.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="named"):
        spanlink.load(FIXTURE).save(tmp_path / "absent" / "named")
    with pytest.raises(ValueError, match="not a regular file"):
        spanlink.load(FIXTURE).save(tmp_path)
