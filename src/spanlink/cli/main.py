"""The ``spanlink`` command, and how whatever goes wrong in it reaches the user."""

import atexit
import gc
import os
import re
import sys
import warnings
from typing import Any

import click

from spanlink import __version__
from spanlink.cli.checks import audit, compare, verify
from spanlink.cli.cluster import cluster
from spanlink.cli.saved import cut, export, info, plot

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE

_EPILOG = """\b
Examples:
  spanlink cluster data.csv -k 10 -o labels.csv --tree data.tree
  spanlink cut data.tree --distance 0.5,1,2
  spanlink plot data.tree -o dendrogram.png

\b
Exit codes: 0 done; 1 bad data, or a file that cannot be read or written;
2 wrong usage; 3 a failed check; 130 interrupted; 141 stdout closed.
"""

# The library's advice, where a shell needs other advice.
_ADVICE = {
    "pass np.radians(X)": "pass --degrees",
    "pass X.compute()": "leave out --scheduler",
    "use cut(), edges and heights,": "cut it, export its edges,",
    "X is not the data that this tree was fitted on: its rows or their order differ": (
        "this is not the data that the tree was built from: its rows, their order or the reading options differ"
    ),
}


def _in_options(message: str) -> str:
    """The library names its keywords; here they are options. Quoted text, which may be the user's, stays as it is."""
    flags = {option.name: option.opts[-1] for option in cluster.params if option.name and "_" in option.name}

    def reword(match: re.Match[str]) -> str:
        if match["keyword"] in ("metric", "algorithm", "missing"):
            return f"--{match['keyword']} {match['value'] or ''}"
        if match["keyword"] in flags:
            return f"{flags[match['keyword']]} {match['value'] or ''}"
        return {"X": "the data", "packed=True": "--packed", **flags}.get(match[0], match[0])

    words = (
        r"""(?<!\w)'[^']*'|packed=True|(?P<keyword>\w+)=(?:"(?P<value>[\w-]+)")?|(?<![\w./-])\w+(?![\w/-]|\.\w|\))"""
    )
    for theirs, ours in _ADVICE.items():
        message = message.replace(theirs, ours)
    return re.sub(words, reword, message)


def _show_warning(message: Warning | str, *place: Any) -> None:
    click.echo(f"Warning: {_in_options(str(message))}", err=True)


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # On Windows, click would replace a pattern of columns, such as '*', with the names of files.
        return super().main(*arguments, **{"windows_expand_args": False, **keywords})

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = _show_warning  # type: ignore[assignment]
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
            ctx.exit(_PIPE_CLOSED)
        except ValueError as error:
            raise click.ClickException(_in_options(str(error))) from None
        except OSError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from None


@click.group(
    cls=_Program,
    commands=[cluster, cut, info, plot, export, audit, verify, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_EPILOG,
)
@click.version_option(__version__, prog_name="spanlink")
def main() -> None:
    """Single-linkage clustering of large, high-dimensional data."""
    atexit.register(gc.freeze)  # spares the exit a search of all numba's objects for cycles
