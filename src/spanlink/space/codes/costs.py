"""What the stages of a search cost on the processor in use, counted in vector instructions.

The figures are rough. They choose between ways to the same result, and so only ever affect the time.
"""

from spanlink.runtime.processors import available

_COMPARISON = 4  # instructions that start a vector of sums, compare it with its limits and store the outcome
_FETCH = 100  # a mispredicted branch, and a wait for memory
_PER_NEIGHBOUR = 4000  # finding it, and the rows that were the nearest for a while
_PER_CYCLE = 2


def pair_cost(instructions: float) -> float:
    """One pair in a tile, where each 32-bit lane takes so many instructions."""
    return (instructions + _COMPARISON) / available()[0].lanes


def key_cost(words: int) -> float:
    """The key of a lone pair, which is limited by memory."""
    return _FETCH + words


def distance_cost(instructions: float) -> float:
    """A true distance, which fetches two rows."""
    return 2 * _FETCH + instructions


def coding_cost(width: int, directions: int) -> float:
    """Reading one row, projecting it in float64, and rounding it."""
    return 4 * _FETCH + 2 * width * (directions + 16) / available()[0].lanes


def scan_cycles(rows: float, axes: int, k: int) -> float:
    """The cycles that a scan takes for one query's k nearest among so many rows, which a k-d tree has to beat."""
    return (rows * pair_cost(-(-axes // 4) * available()[0].instructions) + _PER_NEIGHBOUR * (k + 3)) / _PER_CYCLE
