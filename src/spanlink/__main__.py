"""``python -m spanlink`` is the command."""

from spanlink.cli.main import main

if __name__ == "__main__":
    main(prog_name="spanlink")
