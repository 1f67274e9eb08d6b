"""What a reader is asked for, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spanlink.space.metrics.names import ON_CATEGORIES


class BadFile(Exception):
    """A file that cannot be read, or not in one way only. The message follows the file's name."""


@dataclass(frozen=True)
class Request:
    """The command's reading options. ``metric`` decides whether cells are numbers or categories."""

    metric: str | None = None
    missing: Sequence[str] | None = None
    packed: bool = False
    id_column: str | None = None
    no_id: bool = False
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    dataset: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_lines: int | None = None
    degrees: bool = False
    encoding: str = "utf-8"
    threads: int | None = None

    @property
    def is_categorical(self) -> bool:
        return self.metric in ON_CATEGORIES


@dataclass
class Data:
    """``rows`` is what ``fit`` takes. The rest is for the output, the summary and error messages."""

    rows: Any
    ids: Sequence[str] | None = None
    id_column: str | None = None
    columns: list[str] | None = None
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metric: str | None = None  # that the file itself asks for
    place: Callable[[int], str] | None = None  # from a row's number, to where the user finds it in the file
