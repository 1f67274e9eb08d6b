"""A tree without edges, on which a command tries its cuts and its ids before the long work."""

import numpy as np

from spanlink.hierarchy import Hierarchy
from spanlink.tables.request import Data


def unlinked_tree(data: Data, metric: str, ceiling: float) -> Hierarchy | None:
    """None where the library has yet to count the rows, or will refuse them."""
    if data.rows.ndim != 2 or not (count := data.rows.shape[0]):
        return None
    ids = None if data.ids is None else np.array(data.ids, np.dtypes.StringDType())
    return Hierarchy(np.empty((0, 2), np.int64), np.empty(0), count, metric, 1, "", "", 0.0, ceiling, ceiling, ids=ids)
