"""The files of one table, whose columns may stand in different orders."""

from dataclasses import replace

from spanlink.tables.columns import listed
from spanlink.tables.request import Source

_SAMPLED_ROWS = 1000


def aligned(parts: list[Source]) -> list[Source]:
    """All with the first one's columns. They are matched by their names, in any case."""
    if all(part.names == parts[0].names for part in parts):
        return parts
    first = _positions(parts[0])
    names, result = [parts[0].names[at] for at in first.values()], []
    for part in parts:
        own = _positions(part)
        lacking = [parts[0].names[at] or "(unnamed)" for name, at in first.items() if name not in own]
        extra = [part.names[at] or "(unnamed)" for name, at in own.items() if name not in first]
        if lacking or extra:
            faults = [f"lacks the columns {listed(lacking)}"] * bool(lacking) + [f"adds {listed(extra)}"] * bool(extra)
            raise ValueError(f"{part.place(0)} {' and '.join(faults)}; all files need the columns of the first")
        result.append(_reordered(part, names, [own[name] for name in first]))
    return result


def _positions(part: Source) -> dict[str, int]:
    """By name, without the empty column that a separator at the end of each line leaves."""
    named = [
        (name.casefold(), at)
        for at, (name, cells) in enumerate(zip(part.names, part.sample(_SAMPLED_ROWS), strict=True))
        if name or any(cell not in (None, "") for cell in cells)
    ]
    if len(dict(named)) < len(named):
        raise ValueError(f"{part.place(0)}: the files' headers differ, and its columns have no distinct names to match")
    return dict(named)


def _reordered(part: Source, names: list[str], order: list[int]) -> Source:
    return replace(
        part,
        names=names,
        sample=lambda count: list(map(part.sample(count).__getitem__, order)),
        read=lambda wanted, numbers: part.read([order[at] for at in wanted], [order[at] for at in numbers]),
        index=[order.index(at) for at in part.index if at in order],
    )
