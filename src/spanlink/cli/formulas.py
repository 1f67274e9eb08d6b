"""Ids that a spreadsheet would run as formulas, also where it splits a line at another character than we do."""

import functools
import re

_SEPARATORS = ",;\t|\r\n"


@functools.cache
def formula_starts(delimiter: str) -> re.Pattern[str]:
    """Matches the place where such a cell would begin. The file's own delimiter begins none, as it is quoted."""
    others = re.escape(_SEPARATORS.replace(delimiter, ""))
    formula = rf"(?:[=@].|[-+](?![\d.]*+(?:[{others}]|\Z)))"  # but not a signed number
    return re.compile(rf'\A(?=\s*+{formula})|(?<=[{others}])(?=(?:(?![{others}])[\s"])*+{formula})', re.DOTALL)


def escaped(name: str, delimiter: str) -> str:
    return formula_starts(delimiter).sub("'", name)


def unescaped(name: str) -> str:
    return re.sub(rf"(?:\A|(?<=[{re.escape(_SEPARATORS)}]))'", "", name)
