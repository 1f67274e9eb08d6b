"""What a reader is asked for, what a format offers, and what comes back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanlink.space.metrics.names import ON_CATEGORIES


@dataclass(frozen=True)
class Request:
    """The command's reading options, and the metric, which decides whether cells are numbers, labels or bits."""

    metric: str | None = None
    metric_options: dict[str, Any] = field(default_factory=dict)
    id_column: str | None = None
    no_id: bool = False
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    like: Sequence[str] | None = None  # another table's ``Data.columns``, for rows that are compared with its rows
    dataset: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quotes: bool = True
    skip_lines: int | None = None
    encoding: str = "utf-8"
    degrees: bool = False
    set_aside: bool = False
    threads: int | None = None
    is_frame: bool = False  # whose columns the caller has picked, so that only strong signs of an id count

    @property
    def is_categorical(self) -> bool:
        return self.metric in ON_CATEGORIES


class Roles(NamedTuple):
    """Positions of columns. The levels of an index are several ``ids``."""

    ids: list[int]
    features: list[int]
    kept: list[int]
    form: str = "plain"  # or "vector", "bits" or "hex", if each cell of the one feature is a whole row


@dataclass
class Source:
    """A table that is yet to be read. ``read`` takes the positions of the wanted columns, and of those among them that
    a reader of text may parse as numbers. It returns about how many rows there are, and their Arrow batches."""

    names: list[str]
    sample: Callable[[int], list[Any]]  # about so many first cells of each column
    read: Callable[[list[int], list[int]], tuple[int, Iterable[Any]]]
    place: Callable[[int], str] = "row {} (from 0)".format
    index: Sequence[int] = ()  # the columns that the file itself marks as its row names
    ids: range | None = None  # an index that the file describes without storing it
    roles: Roles | None = None  # if the format fixes them
    decimal: str = "."
    notes: list[str] = field(default_factory=list)


@dataclass
class Data:
    """``rows`` is what ``fit`` takes. The rest is for the output, the summary and error messages."""

    rows: Any
    ids: Sequence[str] | None = None
    id_column: str | None = None
    columns: list[str] | None = None
    kept: dict[str, list[Any]] = field(default_factory=dict)  # each as its Arrow arrays, end to end
    decimal: str = "."  # the mark in the numbers of those that are text
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metric: str | None = None  # that the file itself asks for
    metric_options: dict[str, Any] = field(default_factory=dict)  # that the form of the rows calls for
    place: Callable[[int], str] | None = None  # from a row's number, to where the user finds it in the file
