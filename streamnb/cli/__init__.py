"""The command line: parse, call one job, print."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NoReturn

import streamnb
from streamnb.cli.startup import start_lean
from streamnb.errors import StreamnbError, reason
from streamnb.strings import printable

if TYPE_CHECKING:
    from streamnb.results import Result

_INTERRUPTED = 130


def main() -> NoReturn:
    start_lean()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # Tearing down numba and Arrow takes a tenth of a second, for nothing.


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    from streamnb.cli.arguments import parse_arguments

    # Read ahead of the parser, so that its errors too can be JSON.
    reply = _Reply(as_json="--json" in takewhile(lambda word: word != "--", arguments))
    try:
        if parsed := parse_arguments(arguments):
            _run_command(*parsed, reply)
    except BrokenPipeError:
        pass  # Whoever read the output has all that they want.
    except KeyboardInterrupt:
        print("streamnb: stopped. Run the same command again to carry on.", file=sys.stderr)
        return _INTERRUPTED
    except StreamnbError as error:
        reply.error(str(error))
        return error.exit_status
    except MemoryError:
        reply.error("Out of memory. Try fewer --workers, or a smaller --partition-mb.")
        return 1
    except OSError as error:
        reply.error(f"{reason(error)}.")
        return 1
    return 0


class _Reply:
    """Prints how a command ended: on standard output, unless predictions are going there."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.stream = sys.stdout

    def result(self, result: "Result") -> None:
        from streamnb.cli.rendering import describe

        text = json.dumps(result.to_dict()) if self.as_json else describe(result)
        print(text, file=self.stream, flush=True)

    def error(self, message: str) -> None:
        print(f"streamnb: error: {printable(message)}", file=sys.stderr)
        if self.as_json:
            with contextlib.suppress(OSError):  # That stream may be what failed.
                print(json.dumps({"error": message}), file=self.stream, flush=True)


def _run_command(name: str, options: dict[str, Any], reply: _Reply) -> None:
    from streamnb.cli.messages import showing_messages
    from streamnb.options.commands import ClassifyOptions
    from streamnb.options.parsing import parse_command

    reply.as_json = options.pop("json", False)
    # Checked here too, so that a mistake is named before the slow imports.
    checked = parse_command(name, options)
    if isinstance(checked, ClassifyOptions) and checked.output in (None, "-"):
        options["output"] = "-"
        reply.stream = sys.stderr
    with showing_messages():
        result = getattr(streamnb, name)(**options)
    reply.result(result)
