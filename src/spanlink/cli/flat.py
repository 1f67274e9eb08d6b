"""Flat clusterings: their options, and the table of labels that ``cluster`` and ``cut`` write."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input
from spanlink.cli.options import (
    COUNT,
    HEIGHT,
    INPUT,
    OUTPUT,
    SHARE,
    formulas_option,
    given,
    json_option,
    list_option,
    section,
)
from spanlink.cli.output import Table, check_ids, check_table_name, is_stdout, write_table
from spanlink.cli.summary import Facts, label_facts, show
from spanlink.hierarchy import Hierarchy
from spanlink.runtime.compile import Array
from spanlink.tables.files import extension

CHOICES = "--n-clusters, --distance, --similarity, --hdbscan or --genie"
CUTS = ("n_clusters", "distance", "similarity")
KINDS = (*CUTS, "hdbscan", "genie")
_SELECTION = ("cluster_selection_method", "cluster_selection_epsilon", "max_cluster_size", "allow_single_cluster")
Earlier = dict[str, dict[str, Any]]  # for each cut, the keywords of ``Hierarchy.cut`` that keep its clusters' numbers
# The options that only some kinds of clustering take.
_NEEDS = {
    "min_cluster_size": CUTS,
    "previous": CUTS,
    "assign_noise": (*CUTS, "hdbscan"),
    "gini_threshold": ("genie",),
    **dict.fromkeys((*_SELECTION, "scores", "memberships"), ("hdbscan",)),
}


selection_options = section(
    "HDBSCAN",
    click.option(
        "--cluster-selection-method", type=click.Choice(["eom", "leaf"]), help="Most stable (default) or finest."
    ),
    click.option("--cluster-selection-epsilon", type=HEIGHT, metavar="D", help="Split no cluster below this height."),
    click.option("--max-cluster-size", type=COUNT, metavar="N", help="Choose no larger cluster."),
    click.option("--allow-single-cluster", is_flag=True, help="All rows may form one cluster."),
)

flat_options = section(
    "Clusters (each value gives a column of labels)",
    list_option("-k", "--n-clusters", kind=COUNT, metavar="K", help="Cut into this many clusters."),
    list_option("-d", "--distance", kind=HEIGHT, metavar="D", help="Join rows at this distance or less."),
    list_option(
        "-s", "--similarity", kind=click.FloatRange(-1, 1), metavar="S", help="Join rows this similar or more."
    ),
    list_option(
        "--hdbscan", kind=click.IntRange(min=2), metavar="SIZE", help="HDBSCAN's clusters of at least this size."
    ),
    list_option("--genie", kind=COUNT, metavar="K", help="This many clusters of more even size, by Genie."),
    click.option("--min-cluster-size", type=COUNT, metavar="N", help="Smaller clusters of a cut become noise, -1."),
    click.option("--assign-noise", is_flag=True, help="Give each noise row the cluster that it joins first."),
    click.option("--previous", type=INPUT, help="Keep the cluster numbers in this earlier output of the same cuts."),
    click.option("--gini-threshold", type=SHARE, metavar="G", help="Genie's; lower is more even. 0.3 by default."),
)

result_options = section(
    "Results",
    click.option("-o", "--output", type=OUTPUT, help="The labels, as .csv, .tsv, .parquet or .npy; stdout by default."),
    click.option("--scores", is_flag=True, help="Add HDBSCAN's probabilities and outlier scores."),
    click.option("--per-cluster", is_flag=True, help="Write a line for each cluster, not for each row."),
    formulas_option,
    json_option,
)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Flat:
    """The clusterings that a command was asked for, and where they go."""

    n_clusters: tuple[int, ...]
    distance: tuple[float, ...]
    similarity: tuple[float, ...]
    hdbscan: tuple[int, ...]
    genie: tuple[int, ...]
    min_cluster_size: int | None
    assign_noise: bool
    previous: Path | None
    gini_threshold: float | None
    cluster_selection_method: str | None
    cluster_selection_epsilon: float | None
    max_cluster_size: int | None
    allow_single_cluster: bool
    output: Path | None
    scores: bool
    per_cluster: bool
    formulas: str | None
    as_json: bool
    memberships: bool = False  # which needs the rows
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in self._given(*_NEEDS):
            if not any(getattr(self, kind) for kind in _NEEDS[name]):
                raise click.UsageError(f"{_flag(name)} goes with {' or '.join(map(_flag, _NEEDS[name]))}")
        if self.per_cluster and (len(self.levels) != 1 or self.scores or self.memberships):
            raise click.UsageError("--per-cluster takes exactly one clustering, and no --scores or --memberships")
        if self.output is not None and not self.levels:
            raise click.UsageError(f"--output takes labels, so choose them with {CHOICES}; --tree saves the tree")
        if self.per_cluster and extension(self.output) == ".npy":
            raise click.UsageError("--per-cluster writes named columns; name a .csv, .tsv or .parquet file")
        check_table_name(self.output)

    def _given(self, *names: str) -> dict[str, Any]:
        return given(**{name: getattr(self, name) for name in names})

    @property
    def levels(self) -> dict[str, tuple[str, Any]]:
        """The kind and the value of each clustering, by a name such as distance_5."""
        return {f"{kind}_{value}".removesuffix(".0"): (kind, value) for kind in KINDS for value in getattr(self, kind)}

    @property
    def _labels_in_json(self) -> bool:
        return self.as_json and is_stdout(self.output)

    def prepare(self, tree: Hierarchy) -> Earlier:
        """Refuse what a tree of these settings and ids cannot give, and read --previous. Its edges do not matter."""
        for kind, value in self.levels.values():
            if kind in ("distance", "similarity"):
                tree.merges_at(**{kind: value})
            elif kind != "hdbscan" and value > tree.n_rows:
                raise click.ClickException(f"{_flag(kind)} is {value:,}, but there are only {tree.n_rows:,} rows")
        if self.levels and tree.ids is not None and not self._labels_in_json:
            check_ids(tree.ids.tolist(), self.output, self.formulas)
        return {} if self.previous is None else self._read_previous(self.previous, tree)

    def check_kept(self, kept: Table) -> None:
        """Refuse, before the long work, columns that could not be written beside the labels."""
        if kept and (self.per_cluster or not self.levels or extension(self.output) == ".npy"):
            raise click.UsageError("--keep adds columns to the rows' labels, in .csv, .tsv or .parquet")
        own = "|".join(map(re.escape, self.levels))
        for name, column in kept.items():
            if re.fullmatch(
                rf"id|row|(next_)?(cluster|{own})|(({own})_)?(probability|outlier_score|membership_\d+)", name, re.I
            ):
                raise click.ClickException(f"the output has its own column {name!r}, so --keep cannot add it")
            if not self._labels_in_json:
                check_ids([name, *(column.tolist() if column.dtype.kind == "T" else [])], self.output, self.formulas)

    def _read_previous(self, path: Path, tree: Hierarchy) -> Earlier:
        from spanlink.cli.keyed import row_names
        from spanlink.cli.previous import Previous

        file = Previous(path, "row" if tree.ids is None else "id", row_names(tree))
        rows, earlier = file.rows, {}
        for name in (name for name, (kind, _) in self.levels.items() if kind in CUTS):
            headings = (name, "cluster") if len(self.levels) == 1 else (name,)
            known = file.labels(*headings)
            labels = np.full(tree.n_rows, -1)
            labels[rows[rows >= 0]] = known[rows >= 0]
            earlier[name] = {"previous": labels, "next_label": file.next_label(*headings)}
        return earlier

    def report(self, tree: Hierarchy, earlier: Earlier, facts: Facts, source: Input | None = None) -> None:
        """Write the labels, and show the summary wherever they are not. ``source`` is the tree's data, if at hand."""
        if not self.levels:
            show(facts, self.as_json)
            return
        table: Table = {"row": np.arange(tree.n_rows)} if tree.ids is None else {"id": tree.ids}
        facts = facts | {"clusterings": {}}
        for name, columns, more in self._clusterings(tree, earlier, source):
            table |= columns
            facts["clusterings"][name] = more
        if self.per_cluster:
            table = _per_cluster(tree, table["cluster"], source, self.threads)
        elif source is not None:
            table = source.whole(table)
        if self._labels_in_json:
            facts["labels"] = {name: column.tolist() for name, column in table.items()}
        else:
            write_table(table, self.output, self.formulas)
        show(facts, self.as_json, on_stderr=is_stdout(self.output))

    def _clusterings(
        self, tree: Hierarchy, earlier: Earlier, source: Input | None
    ) -> Iterator[tuple[str, Table, Facts]]:
        is_single = len(self.levels) == 1
        for name, (kind, value) in self.levels.items():
            heading, prefix = ("cluster", "") if is_single else (name, f"{name}_")
            others: Table = {}
            more: Facts = {}
            if kind == "genie":
                labels = tree.genie(value, **self._given("gini_threshold"))
            elif kind == "hdbscan":
                found = tree.hdbscan_details(value, **self._given(*_SELECTION, "assign_noise"))
                labels = found.labels
                if self.scores:
                    others = {
                        f"{prefix}probability": found.probabilities,
                        f"{prefix}outlier_score": found.outlier_scores,
                    }
                if self.memberships and source is not None:
                    vectors = tree.membership_vectors(source.data.rows, found, n_jobs=self.threads)
                    others |= {f"{prefix}membership_{label}": column for label, column in enumerate(vectors.T)}
            else:
                keywords = {kind: value, **self._given("min_cluster_size", "assign_noise"), **earlier.get(name, {})}
                labels = tree.cut(**keywords)
                if earlier:
                    more["merged"] = tree.merged(keywords["previous"], labels)
                    # The file must remember a retired number that its labels no longer show to have been used.
                    if keywords["next_label"] > labels.max() + 1 and extension(self.output) != ".npy":
                        others = {f"next_{heading}": np.full(tree.n_rows, keywords["next_label"])}
            yield name, {heading: labels, **others}, label_facts(labels) | more


def _per_cluster(tree: Hierarchy, labels: Array, source: Input | None, threads: int | None) -> Table:
    table = tree.summary(labels, None if source is None else source.data.rows, n_jobs=threads)
    if tree.ids is not None:
        table["representative"] = tree.ids[table["representative"]]
    return {"cluster": table.pop("label"), **table}
