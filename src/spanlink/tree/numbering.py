"""Labels that remember which numbers have been given out, so that a retired one is never used again."""

from typing import Any

import numpy as np

from spanlink.runtime.compile import Array


class Labels(np.ndarray):
    """An int64 array whose ``next_label`` is above every number used so far. Copies, slices and pickles keep it."""

    next_label: int

    def __array_finalize__(self, source: Any) -> None:
        self.next_label = getattr(source, "next_label", 0)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # what is computed from labels is a plain array

    def __reduce__(self) -> Any:
        return remembering, (np.asarray(self), self.next_label)


def remembering(labels: Array, next_label: int) -> Labels:
    """Pickles name this function, so it may not move."""
    numbered = labels.view(Labels)
    numbered.next_label = max(next_label, int(labels.max(initial=-1)) + 1)
    return numbered


def first_unused(previous: Any) -> int:
    """A number above those that have been retired on the way to these labels.

    Plain labels do not say how many there were. But numbering starts at 0, and a new cluster takes a new row.
    """
    return previous.next_label if isinstance(previous, Labels) else len(previous)
