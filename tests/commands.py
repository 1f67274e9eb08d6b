"""Running the command in this process, for the tests of the command and of its readers."""

import json

from click.testing import CliRunner

from spanlink.cli.main import main


def run(*words, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, words)), input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def facts(*words):
    return json.loads(run(*words, "--json").stdout)


def refusal(*words, code=1):
    """The message of a command that must fail, and must write no result."""
    result = run(*words, code=code)
    assert result.stdout == ""
    return result.stderr.partition("Error: ")[2]
