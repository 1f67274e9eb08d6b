import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from reference import blobs
from scipy.cluster.hierarchy import dendrogram

import spanlink

figure = pytest.importorskip("matplotlib.figure")


def axes():
    return figure.Figure(figsize=(3, 2), dpi=30).subplots()


def names(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def test_a_small_tree_is_drawn_whole():
    tree = spanlink.fit(blobs(np.random.default_rng(0), 20, 2))
    ax = tree.plot(axes())
    bars = {start[1] for start, end in ax.collections[1].get_segments() if start[1] == end[1]}
    assert bars == {heights[1] for heights in dendrogram(tree.linkage, no_plot=True)["dcoord"]}
    leaves = np.array(names(ax), int)
    assert sorted(leaves) == list(range(20))
    for count in range(1, 21):
        assert np.count_nonzero(np.diff(tree.cut(count)[leaves])) == count - 1


def test_a_large_tree_folds_to_its_main_branches_in_the_colours_of_the_cut():
    X = np.concatenate([np.arange(size) + 10_000 * size for size in (300, 500, 900)])[:, None] ** 1.1
    ax = spanlink.fit(X).plot(axes(), n_clusters=3, max_leaves=3)
    assert sorted(names(ax)) == ["(300)", "(500)", "(900)"]
    assert len(np.unique(ax.collections[0].get_facecolors()[1::2], axis=0)) == 3
    assert ax.get_legend().get_texts()[0].get_text() == "cut: 3 clusters"


def test_unproven_heights_are_shaded():
    tree = dataclasses.replace(spanlink.fit([[0], [1], [5]]), exact_above=2.0, exact_below=-np.inf)
    for ax in (tree.plot(axes()), tree.plot_condensed(2, axes()), tree.plot_cluster_counts(axes())):
        assert "not proven from 0 to 2" in ax.get_legend().get_texts()[-1].get_text()


def test_names_stay_text():
    ax = spanlink.fit([[0], [1]], ids=[r"$\broken{$", "$x$"]).plot(axes())
    ax.figure.draw_without_rendering()
    assert names(ax) == [r"$\broken{$", "$x$"]


def test_cluster_counts_are_those_of_the_cuts():
    tree = spanlink.fit(blobs(np.random.default_rng(0), 60, 2))
    for line, least in zip(tree.plot_cluster_counts(axes(), min_cluster_sizes=[1, 5]).lines, [1, 5], strict=True):
        expected = tree.cut(distance=line.get_xdata(), min_cluster_size=least).max(axis=0) + 1
        assert (np.nan_to_num(line.get_ydata()) == expected).all()


def test_the_condensed_tree_colours_the_chosen_clusters():
    tree = spanlink.fit(blobs(np.random.default_rng(0), 300, 8, clusters=4), min_samples=5)
    ax = tree.plot_condensed(20, axes())
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) - 1 == tree.hdbscan(20).max() + 1 == 4


@pytest.mark.parametrize(
    ("places", "max_distance"),
    [([1], None), (np.zeros(3000), None), (np.arange(3000) ** 2, None), (np.arange(99) ** 2, 50), ([1, 5], 1)],
)
def test_odd_trees_and_forests_are_drawn(places, max_distance):
    tree = spanlink.fit(np.array(places)[:, None], max_distance=max_distance)
    plots = [tree.plot(axes(), n_clusters=tree.n_rows, max_leaves=6), tree.plot(axes(), distance=1, max_leaves=6)]
    for ax in (*plots, tree.plot_condensed(ax=axes()), tree.plot_cluster_counts(axes())):
        ax.figure.draw_without_rendering()
        assert all(np.isfinite(path.vertices).all() for shapes in ax.collections for path in shapes.get_paths())
    if tree.n_components > 6:
        assert f"{tree.n_components - 6} smaller components" in plots[0].get_xlabel()


def test_importing_spanlink_loads_neither_matplotlib_nor_scikit_learn():
    code = "import sys, spanlink; sys.exit('matplotlib' in sys.modules or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
