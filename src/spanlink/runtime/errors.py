"""Errors and warnings that hold the parameters they name as data, so that each interface can spell them its way."""

from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """A keyword of the library, perhaps with a value. The command shows it as an option."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return self.name if value is None else f"{self.name}={value}"


class Wording(NamedTuple):
    """Words that differ between Python and the command, such as advice to call a method."""

    python: str
    command: str

    def __str__(self) -> str:
        return self.python


Part = str | Parameter | Wording
DATA = Wording("X", "the data")


class Message(Exception):
    """Its text is its ``parts``, end to end. ``parameters`` lists the names of the parameters among them."""

    def __init__(self, *parts: Part) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts
        self.parameters = [part.name for part in parts if isinstance(part, Parameter)]


class InputError(Message, ValueError):
    """Data or an argument that cannot be used."""


class InputWarning(Message, UserWarning):
    """Data that can be used, but perhaps not in the way that was meant."""
