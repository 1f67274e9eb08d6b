"""The algorithms by name. Each fills a run's forest, and returns the height from which its cuts are proven exact."""

import inspect
from collections.abc import Callable
from typing import Any

from spanlink.methods.exact import approximate, exact
from spanlink.paper.hnsw_hssl import hnsw_hssl
from spanlink.paper.hnsw_kruskal import hnsw_kruskal
from spanlink.paper.hnsw_mst import hnsw_mst
from spanlink.paper.vptree_hssl import vptree_hssl

# An algorithm's keyword arguments are its options in ``fit``.
ALGORITHMS: dict[str, Callable[..., float]] = {
    "exact": exact,
    "approximate": approximate,
    "hnsw-mst": hnsw_mst,
    "hnsw-kruskal": hnsw_kruskal,
    "hnsw-hssl": hnsw_hssl,
    "vptree-hssl": vptree_hssl,
}


def find_algorithm(name: str, options: dict[str, Any]) -> Callable[..., float]:
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise ValueError(f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    known = list(inspect.signature(ALGORITHMS[name]).parameters)[1:]
    for option in options:
        if option not in known:
            raise ValueError(f"algorithm {name!r} has no option {option!r}; it takes {', '.join(known) or 'none'}")
    return ALGORITHMS[name]
