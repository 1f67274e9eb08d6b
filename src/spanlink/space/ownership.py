"""Rows that outlive a call. The caller may change an array later, even a read-only one, through another view."""

import copy
import mmap
from typing import Any

import numpy as np


def is_mapped(data: Any) -> bool:
    """Whether an array is a view of a file."""
    while isinstance(data, np.ndarray):
        data = data.base
    return isinstance(data, mmap.mmap)


def owned(data: Any) -> Any:
    """A copy, unless the rows are a mapped file. That may be too large to copy, so its holder must check it."""
    return data if is_mapped(data) else copy.deepcopy(data)
