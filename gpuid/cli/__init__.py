"""The ``gpuid`` command. Results go to standard output, and everything else to standard error."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name

from gpuid._messages import without_native_output
from gpuid.cli.parser import build_parser

_EXPECTED = (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError)
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = vars(build_parser().parse_args(argv))
    del options["command"]
    run, as_json, debug = (options.pop(name, False) for name in ("run", "json", "debug"))
    with messages(quiet=options.get("progress") is False):
        try:
            command = resolve_name(run)  # imported only now, so that --help is quick
            with without_native_output():  # which would break --json
                text, facts = command(options)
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
    if facts.get("settings", {}).get("interrupted"):
        return _INTERRUPTED
    return 1 if facts.get("failed") else 0


@contextmanager
def messages(quiet: bool) -> Iterator[None]:
    """Show notices and warnings on standard error, one line each."""
    log, handler = logging.getLogger("gpuid"), logging.StreamHandler(sys.stderr)
    level = log.level

    def show(message: object, *details: object) -> None:
        log.warning("gpuid: warning: %s", " ".join(str(message).split()))

    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
