"""The ``spanlink`` command, and how whatever goes wrong in it reaches the user."""

import atexit
import gc
import os
import sys
import warnings
from typing import Any

import click

from spanlink import __version__
from spanlink.cli.checks import audit, compare, verify
from spanlink.cli.cluster import cluster
from spanlink.cli.deduplicate import deduplicate
from spanlink.cli.nearest import nearest
from spanlink.cli.outbreak import outbreak
from spanlink.cli.plot import plot
from spanlink.cli.preview import preview
from spanlink.cli.saved import cut, export, info
from spanlink.cli.smooth import smooth
from spanlink.runtime.errors import Message, Parameter, Part, Wording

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


def _spelled(part: Part) -> str:
    """The library's keywords are options here."""
    if not isinstance(part, Parameter):
        return part.command if isinstance(part, Wording) else part
    options = (option for command in main.commands.values() for option in command.params)
    flag = next((option.opts[-1] for option in options if option.name == part.name), part.name)
    return flag if part.value is None or part.value is True else f"{flag} {part.value}"


def _text(message: Exception | str) -> str:
    return "".join(map(_spelled, message.parts)) if isinstance(message, Message) else str(message)


def _show_warning(message: Warning | str, *place: Any) -> None:
    click.echo(f"Warning: {_text(message)}", err=True)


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
            raise click.ClickException(_text(error)) from None
        except OSError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from None


@click.group(
    cls=_Program,
    commands=[
        cluster,
        cut,
        preview,
        deduplicate,
        nearest,
        smooth,
        outbreak,
        info,
        plot,
        export,
        audit,
        verify,
        compare,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_EPILOG,
)
@click.version_option(__version__, prog_name="spanlink")
def main() -> None:
    """Single-linkage clustering of large, high-dimensional data."""
    atexit.register(gc.freeze)  # spares the exit a search of all numba's objects for cycles
