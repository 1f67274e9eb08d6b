"""scikit-learn estimators, each a thin layer over ``fit`` and one of the hierarchy's flat clusterings."""

from spanlink.estimators.genie import Genie
from spanlink.estimators.hdbscan import HDBSCAN
from spanlink.estimators.single_linkage import SingleLinkage

__all__ = ["HDBSCAN", "Genie", "SingleLinkage"]
