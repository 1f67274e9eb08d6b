"""Single-linkage clustering of large, high-dimensional data."""

from spanlink.api import cophenetic_correlation, fit, linkage
from spanlink.hierarchy import Hierarchy

__version__ = "0.1.0"
__all__ = ["Hierarchy", "cophenetic_correlation", "fit", "linkage"]
