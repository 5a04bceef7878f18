"""The ``gpuid`` command. Results go to standard output, and everything else to standard error."""

import json
import logging
import sys
from collections.abc import Sequence

from gpuid.cli.console import messages, without_native_output
from gpuid.cli.parser import build_parser

_EXPECTED = (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError)
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = vars(build_parser().parse_args(argv))
    command, as_json, debug = (options.pop(name, False) for name in ("command", "json", "debug"))
    with messages(quiet=options.get("progress") is False):
        try:
            from gpuid.cli import commands  # after parsing, so that --help is quick

            with without_native_output():
                text, facts = getattr(commands, command)(options)
        except KeyboardInterrupt:
            logging.getLogger("gpuid").error("gpuid: interrupted")
            return _INTERRUPTED
        except _EXPECTED as error:
            if debug:
                raise
            cause = " ".join(str(error).split()) or type(error).__name__
            logging.getLogger("gpuid").error("gpuid: error: %s", cause)
            return 1
    if hasattr(sys.stdout, "reconfigure"):  # Greek letters, on a console that lacks them
        sys.stdout.reconfigure(errors="replace")
    print(json.dumps(facts) if as_json else text)
    return _INTERRUPTED if facts.get("settings", {}).get("interrupted") else 0
