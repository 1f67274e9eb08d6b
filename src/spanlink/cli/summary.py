"""The summary: one set of facts, as JSON or in words."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input
from spanlink.cli.output import echo_json
from spanlink.hierarchy import Hierarchy
from spanlink.runtime.compile import Array
from spanlink.tables.columns import listed

Facts = dict[str, Any]

_TREE_FIELDS = ("n_rows", "metric", "metric_options", "algorithm", "min_samples", "max_distance", "n_components")
_PROOF_FIELDS = ("guarantee", "is_exact", "exact_above", "exact_below")
_QUANTILES = {"least": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "greatest": 1}


def data_facts(source: Input) -> Facts:
    data = source.data
    return {
        "n_columns": data.rows.shape[1] if data.rows.ndim == 2 else None,
        "columns": data.columns,
        "id_column": data.id_column,
        "left_out": data.left_out,
        "set_aside": source.set_aside,
        "notes": data.notes,
    }


def tree_facts(tree: Hierarchy) -> Facts:
    heights = tree.heights
    facts = {name: getattr(tree, name) for name in (*_TREE_FIELDS, *_PROOF_FIELDS)}
    facts["is_exact"] = bool(tree.is_exact)
    return facts | {
        "has_ids": tree.ids is not None,
        "total_weight": float(heights.sum()),
        "heights": quantiles(heights),
    }


def quantiles(ascending: Array) -> Facts:
    count = len(ascending)
    return {name: float(ascending[int(at * (count - 1))]) for name, at in _QUANTILES.items() if count}


def spread(found: Facts) -> str:
    """The ``quantiles`` in words."""
    return "{least:.6g} to {greatest:.6g}; quartiles {lower_quartile:.6g}, {median:.6g}, {upper_quartile:.6g}".format(
        **found
    )


def label_facts(labels: Array) -> Facts:
    sizes = np.unique(labels[labels >= 0], return_counts=True)[1]
    return {
        "n_clusters": len(sizes),
        "largest": int(sizes.max(initial=0)),
        "singletons": int((sizes == 1).sum()),
        "noise": int((labels < 0).sum()),
    }


def show(facts: Facts, as_json: bool, on_stderr: bool = False, more: Sequence[tuple[str, str]] = ()) -> None:
    """``more`` has further titles and texts for the summary in words."""
    if as_json:
        echo_json(facts)
        return
    lines = [*data_lines(facts), _metric_line(facts), *(_tree_lines(facts) if "algorithm" in facts else []), *more]
    width = max(len(title) for title, _ in lines)
    click.echo("\n".join(f"{title:<{width}}  {printable(text)}" for title, text in lines), err=on_stderr)


def printable(text: str) -> str:
    """A file's own text must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def data_lines(facts: Facts) -> list[tuple[str, str]]:
    lines = [("rows", f"{facts['n_rows']:,}")]
    if facts.get("n_columns"):
        among = f": {listed(facts['columns'])}" if facts["columns"] else ""
        lines.append(("columns", f"{facts['n_columns']:,}{among}"))
    if facts.get("id_column") or facts.get("has_ids"):
        lines.append(("ids", facts.get("id_column") or "saved with the tree"))
    if facts.get("left_out"):
        lines.append(("left out", listed(facts["left_out"], 20)))
    if names := facts.get("set_aside"):
        lines.append(("set aside", f"{len(names):,} with too many missing loci: {listed(names, 100)}"))
    return lines + [("note", note) for note in facts.get("notes", [])]


def _setting(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    if value and isinstance(value[0], list):
        return f"of {len(value):,} x {len(value):,} values"
    return listed([item if isinstance(item, str) else f"{item:.6g}" for item in value])


def _metric_line(facts: Facts) -> tuple[str, str]:
    min_samples = facts.get("min_samples", 1)
    settings = facts["metric_options"] | ({"min_samples": min_samples} if min_samples > 1 else {})
    words = [f"{name} {_setting(value)}" for name, value in settings.items()]
    return "metric", "; ".join([facts["metric"], *words])


def _tree_lines(facts: Facts) -> list[tuple[str, str]]:
    forest = f"; a forest of {facts['n_components']:,} components" if facts["n_components"] > 1 else ""
    lines = [("algorithm", facts["algorithm"]), ("tree", facts["guarantee"] + forest)]
    if heights := facts["heights"]:
        lines.append(("heights", f"{spread(heights)}; total {facts['total_weight']:.10g}"))
    for name, found in facts.get("clusterings", {}).items():
        text = "{n_clusters:,} cluster{s}; largest {largest:,}; singletons {singletons:,}; noise {noise:,}"
        lines.append((name, text.format(**found, s="s" * (found["n_clusters"] != 1))))
        if found.get("merged"):
            joins = [f"{' + '.join(map(str, earlier))} -> {label}" for label, earlier in found["merged"].items()]
            lines.append(("  merged", listed(joins)))
    return lines
