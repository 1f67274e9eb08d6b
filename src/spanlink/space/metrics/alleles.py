"""Allele calls: one spelling for each, which of them are missing, and which are neither an allele nor a known code."""

import functools
import numbers
import re
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter, Wording
from spanlink.runtime.workers import Workers
from spanlink.space.metrics.ranks import is_empty, rank_columns
from spanlink.space.validation import RowError

# The usual marks, other programs' words for an empty cell, then chewBBACA's classes for a locus that it could not call.
MISSING: tuple[str, ...] = ("0", "-1", "-", "?", "N")
MISSING += ("NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none")
MISSING += ("LNF", "PLNF", "PLOT3", "PLOT5", "LOTSC", "NIPH", "NIPHEM", "ALM", "ASM", "PAMA")
UNKNOWN_CALLS = ("error", "missing", "allele")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
# An allele's number, perhaps saved from a float. chewBBACA writes INF- before its first sighting.
_NUMBERED = re.compile(r"(?:INF-)?(\*|-)?0*([0-9]+)(?:\.0*)?")
_EXPONENT = re.compile(r"[0-9](\.[0-9]+)?[eE]\+0?[0-5]")  # R's 1e+05. A larger one may have been rounded.
_NUMBER = re.compile(r"\*?[0-9]+(\.[0-9]+)?")  # repeats are counted in fractions, such as 9.3
_HASH = re.compile(r"[0-9a-fA-F]{8,}|-[0-9]{8,}")


class IncompleteRows(RowError):
    """Rows that lack more than the share ``max_missing`` of their loci."""


def allele(value: Any) -> str:
    """One spelling for each allele, as a table may hold 12, 12.0, "12" and "INF-12" in one column; "" if empty."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        if is_empty(value):
            return ""
        is_whole = isinstance(value, numbers.Real | np.bool_) and float(value).is_integer()
        return str(int(value) if is_whole else value)
    if _EXPONENT.fullmatch(text := value.strip()):
        return allele(float(text))
    numbered = _NUMBERED.fullmatch(text)
    return (numbered[1] or "") + numbered[2] if numbered else "" if text in _SPREADSHEET_ERRORS else text


def is_call(spelling: str) -> bool:
    """Whether this is an allele's number or a hash of its sequence."""
    return bool(_NUMBER.fullmatch(spelling) or _HASH.fullmatch(spelling))


def rank_alleles(X: Any, fitted: Any, workers: Workers, codes: list[str], share: float, unknown: str) -> Array:
    """The ranks of ``rank_columns``, with 0 for the missing ``codes``. ``unknown`` is one of UNKNOWN_CALLS."""
    absent = dict.fromkeys(["", *codes], 0)
    strays: set[str] = set()
    votes: list[bool] = []  # for each locus with a call, whether it has a numbered allele
    signed: list[str] = []  # negative hashes, beside which a small negative number is a hash too

    @functools.lru_cache(2**16)  # allele numbers recur in every column
    def spell(value: Any) -> str:
        spelling = allele(value)
        if spelling in absent or is_call(spelling):
            signed.extend([spelling] if spelling not in absent and spelling[0] == "-" and not signed else [])
            return spelling
        strays.add(spelling)
        return "" if unknown == "missing" else spelling

    def rank(values: Array) -> Array:
        ranks = absent.copy()
        found = np.array([ranks.setdefault(spell(value), len(ranks) - len(absent) + 1) for value in values.tolist()])
        votes.extend([any(_NUMBER.fullmatch(name) for name in ranks if ranks[name])] if found.any() else [])
        return found

    ranks = rank_columns(X, fitted, rank, workers)
    words = sorted(word for word in strays if not (signed and _NUMBERED.fullmatch(word)))
    if unknown == "error" and words and 2 * sum(votes) >= len(votes):
        raise InputError(
            f"the alleles are numbered, but some calls are neither a number nor a known missing code: "
            f"{', '.join(repr(word[:20]) for word in words[:10])}{', ...' * (len(words) > 10)}. If they are failed "
            "calls, pass ",
            Parameter("unknown_calls", "missing"),
            "; if they name alleles, ",
            Parameter("unknown_calls", "allele"),
            "; if a column or a row of them is no profile, leave it out",
        )
    width = ranks.shape[1]
    shares = np.array([width - np.count_nonzero(row) for row in ranks]) / width
    if shares.max() > share:
        raise IncompleteRows(
            (
                f"more than {100 * share:.4g}% of the loci, and up to {100 * shares.max():.4g}%, are missing in "
                "{rows}. Such a row is close to every other and would chain unrelated clusters: ",
                Wording("drop it", "pass --set-aside to list such rows and give them no cluster"),
                ", or raise ",
                Parameter("max_missing"),
                ". Empty cells count as missing, and so do the codes in ",
                Parameter("missing"),
                f": {', '.join(codes)}",
            ),
            np.flatnonzero(shares > share),
        )
    return ranks
