"""Single-linkage clustering and HDBSCAN of large, high-dimensional data.

Start with ``fit``, which returns a ``Hierarchy`` to cut into clusters. ``deduplicate`` and ``nearest`` find near
duplicates and leaks, and ``outbreak_codes`` gives stable cluster codes. ``SingleLinkage``, ``HDBSCAN``, ``Genie`` and
``NeighborSmoothing`` are scikit-learn estimators.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spanlink.api import cophenetic_correlation, fit, linkage
from spanlink.configuration import show_config
from spanlink.duplicates import deduplicate
from spanlink.hierarchy import Hierarchy, load
from spanlink.methods.audit import Audit
from spanlink.neighbours import nearest
from spanlink.outbreaks import OutbreakCodes, outbreak_codes
from spanlink.runtime.errors import InputError, InputWarning
from spanlink.space.validation import RowError
from spanlink.tree.condensed import Condensed
from spanlink.tree.levels import Level, Pair
from spanlink.tree.numbering import Labels
from spanlink.tree.selection import Details

if TYPE_CHECKING:
    from spanlink.estimators import HDBSCAN, Genie, NeighborSmoothing, SingleLinkage
    from spanlink.hnsw import HNSW

__version__ = "0.2.0.dev0"
__all__ = [
    "HDBSCAN",
    "HNSW",
    "Audit",
    "Condensed",
    "Details",
    "Genie",
    "Hierarchy",
    "InputError",
    "InputWarning",
    "Labels",
    "Level",
    "NeighborSmoothing",
    "OutbreakCodes",
    "Pair",
    "RowError",
    "SingleLinkage",
    "cophenetic_correlation",
    "deduplicate",
    "fit",
    "linkage",
    "load",
    "nearest",
    "outbreak_codes",
    "show_config",
]

# Loaded on first use, so that importing spanlink does not import scikit-learn.
_LAZY = {
    "HNSW": "hnsw",
    "SingleLinkage": "estimators",
    "HDBSCAN": "estimators",
    "Genie": "estimators",
    "NeighborSmoothing": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'spanlink' has no attribute {name!r}")
    return getattr(importlib.import_module(f"spanlink.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
