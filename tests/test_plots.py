import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from reference import blobs
from scipy.cluster.hierarchy import dendrogram
from scipy.spatial.distance import pdist

import spanlink

figure = pytest.importorskip("matplotlib.figure")


def axes():
    return figure.Figure(figsize=(3, 2), dpi=30).subplots()


def names(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def top_widths(ax):
    """Of each band of colour, at its top."""
    shapes = [path.vertices for path in ax.collections[0].get_paths()]
    return np.array([np.ptp(shape[shape[:, 1] == shape[:, 1].max(), 0]) for shape in shapes])


def outbreaks():
    """Groups of 30, 10 and 4 rows at steps of 1, far from each other and from 200 lone rows."""
    groups = [np.arange(size) - 1000 * size for size in (30, 10, 4)]
    return spanlink.fit(np.concatenate([*groups, 300 * np.arange(200) ** 1.2])[:, None])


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
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 3
    assert ax.get_legend().get_texts()[0].get_text() == "cut: 3 clusters"


def test_the_largest_clusters_of_a_low_cut_get_leaves_names_and_room():
    ax = outbreaks().plot(axes(), distance=2, max_leaves=3, names={0: "farm", 2: "school"})
    assert sorted(texts(ax)) == ["1", "farm", "school"]
    assert (ax.transData + ax.transAxes.inverted()).transform((0, 2))[1] > 0.15


def test_long_names_are_those_of_the_representatives_and_go_in_the_legend():
    tree = spanlink.fit(np.array([0, 1, 2, 50, 51, 52])[:, None])
    titles = [f"the title of row {row}" for row in range(6)]
    for ax in (tree.plot(axes(), n_clusters=2, names=titles), tree.plot_condensed(3, axes(), names=titles)):
        assert (texts(ax), legend(ax)[-2:]) == (["0", "1"], ["0: the title of row 1", "1: the title of row 4"])


def test_folded_leaves_share_one_scale():
    X = np.concatenate([np.arange(size) + 10_000 * size for size in (2, 40, 742)])[:, None]
    ax = spanlink.fit(X).plot(axes(), max_leaves=3)
    assert names(ax) == ["(742)", "(40)", "(2)"]
    assert (np.diff(top_widths(ax)) < -0.1).all()


def test_a_folded_leaf_shows_the_shares_of_its_clusters_or_labels():
    tree = spanlink.fit(np.append(np.arange(30), 100 + np.arange(10))[:, None])
    widths = top_widths(tree.plot(axes(), n_clusters=2, max_leaves=1))
    assert widths / widths.sum() == pytest.approx([0.75, 0.25])
    countries = ["NO", "SE", None, np.nan, "NO"] * 8
    for ax in (tree.plot(axes(), max_leaves=1, color_by=countries), tree.plot_condensed(5, axes(), color_by=countries)):
        assert legend(ax) == ["NO", "SE", "other or none"]
        assert top_widths(ax)[:3] / top_widths(ax)[:3].sum() == pytest.approx([0.4, 0.2, 0.4])


def test_limits_set_the_axis_and_choose_the_leaves():
    tree = outbreaks()
    ax = tree.plot(axes(), max_leaves=3, max_height=5)
    assert (names(ax), ax.get_ylim()) == (["(30)", "(10)", "(4)"], pytest.approx((0, 5), rel=0.05))
    assert len(names(tree.plot(axes(), max_leaves=1000, min_height=5))) == 203
    assert tree.plot_cluster_counts(axes(), min_height=1, max_height=9).get_xlim() == pytest.approx((1, 9), rel=0.05)
    with pytest.raises(ValueError, match="min_height, 3, is above max_height, 2"):
        tree.plot_condensed(ax=axes(), min_height=3, max_height=2)
    with pytest.raises(ValueError, match="color_by must have one value for each of the 244 rows"):
        tree.plot(axes(), color_by=[1, 2])


def test_the_spanning_tree_shows_the_chosen_clusters_with_ids_and_lengths():
    tree = spanlink.fit(np.array([0, 0, 2, 5, 40, 41, 900])[:, None], ids="abcdefg")
    codes, sources = ["1.1"] * 4 + ["1.2"] * 2 + ["2.3"], ["egg", "human", "human", "egg", "egg", "egg", "pork"]
    ax = tree.plot_spanning_tree(codes, axes(), clusters=["1.1", "1.2"], color_by=sources)
    assert texts(ax) == ["1", "2", "3", "35", "a +1", "1.1", "c", "d", "e", "f", "1.2"]
    inner, between, slices = ax.collections
    assert (len(inner.get_segments()), len(between.get_segments()), len(slices.get_paths())) == (3, 1, 6)
    assert legend(ax) == ["egg", "human"]
    alone = tree.plot_spanning_tree(codes, axes(), clusters="1.1", min_height=2)
    assert sorted(texts(alone)) == ["1.1", "3", "a +2", "d"]
    assert "35" not in texts(tree.plot_spanning_tree(codes, axes(), max_height=10))
    with pytest.raises(ValueError, match=r"no row has the label '7'; the largest clusters are 1\.1, 1\.2"):
        tree.plot_spanning_tree(codes, axes(), clusters=[7])


def test_the_nodes_of_a_spanning_tree_do_not_overlap():
    tree = spanlink.fit(blobs(np.random.default_rng(0), 90, 20, clusters=3))
    discs = tree.plot_spanning_tree(ax=axes(), max_height=tree.heights[-3]).collections[2].get_paths()
    boxes = [disc.get_extents() for disc in discs]
    assert (len(boxes), pdist([box.corners().mean(axis=0) for box in boxes]).min() > boxes[0].width) == (90, True)


def test_a_large_spanning_tree_is_folded_without_losing_rows():
    tree = spanlink.fit(np.random.default_rng(0).normal(size=(400, 2)))
    ax = tree.plot_spanning_tree(ax=axes())
    nodes = texts(ax)[29:]
    assert (len(nodes), sum(1 + int(name.partition("+")[2] or 0) for name in nodes)) == (30, 400)
    assert "folded" in ax.get_xlabel()
    with pytest.raises(ValueError, match="400 unlinked parts"):
        tree.plot_spanning_tree(ax=axes(), max_height=0)


def test_unproven_heights_are_shaded():
    tree = dataclasses.replace(spanlink.fit([[0], [1], [5]]), exact_above=2.0, exact_below=-np.inf)
    for ax in (tree.plot(axes()), tree.plot_condensed(2, axes()), tree.plot_cluster_counts(axes())):
        assert "not proven\nfrom 0 to 2" in ax.get_legend().get_texts()[-1].get_text()


def test_names_stay_text():
    ids = [r"$\broken{$", "_x"]
    tree = spanlink.fit([[0], [1]], ids=ids)
    ax = tree.plot(axes(), n_clusters=2, color_by=ids, names=ids)
    ax.figure.draw_without_rendering()
    assert names(ax) == texts(ax) == legend(ax)[1:] == ids
    ax = tree.plot_spanning_tree(ids, axes(), color_by=ids)
    ax.figure.draw_without_rendering()
    assert sorted(texts(ax)) == sorted(["1", *ids, *ids])


def test_cluster_counts_are_those_of_the_cuts():
    tree = spanlink.fit(blobs(np.random.default_rng(0), 60, 2))
    for line, least in zip(tree.plot_cluster_counts(axes(), min_cluster_sizes=[1, 5]).lines, [1, 5], strict=True):
        expected = tree.cut(distance=line.get_xdata(), min_cluster_size=least).max(axis=0) + 1
        assert (np.nan_to_num(line.get_ydata()) == expected).all()


def test_cluster_counts_by_label_are_those_of_the_cuts():
    tree, kinds = spanlink.fit(blobs(np.random.default_rng(0), 60, 2)), np.arange(60) % 3
    for kind, line in zip(range(3), tree.plot_cluster_counts(axes(), color_by=kinds).lines, strict=True):
        cuts = tree.cut(distance=line.get_xdata())[kinds == kind]
        assert line.get_ydata().tolist() == [len(set(labels)) for labels in cuts.T]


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
    view = {"color_by": np.arange(tree.n_rows) % 30, "min_height": 2, "max_height": 60}
    limited = [draw(ax=axes(), **view) for draw in (tree.plot, tree.plot_condensed, tree.plot_cluster_counts)]
    limited.append(tree.plot_spanning_tree(ax=axes(), color_by=view["color_by"]))
    for ax in (*plots, tree.plot_condensed(ax=axes()), tree.plot_cluster_counts(axes()), *limited):
        ax.figure.draw_without_rendering()
        assert all(np.isfinite(path.vertices).all() for shapes in ax.collections for path in shapes.get_paths())
    if tree.n_components > 6:
        assert f"{tree.n_components - 6} smaller components" in plots[0].get_xlabel()


def test_importing_spanlink_loads_neither_matplotlib_nor_scikit_learn():
    code = "import sys, spanlink; sys.exit('matplotlib' in sys.modules or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
