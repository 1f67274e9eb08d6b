"""Checks on the numbers that users pass."""

import math
import numbers
from typing import Any

from spanlink.runtime.errors import InputError, Parameter


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        allowed = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise InputError(Parameter(name), f" must be a whole number {allowed}; got {value!r}")
    return int(value)


def real_number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        allowed = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
        raise InputError(Parameter(name), f" must be a number {allowed}; got {value!r}")
    return float(value)
