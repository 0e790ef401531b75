"""The command line: parse, call one job, print."""

import contextlib
import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import streamnb
from streamnb.errors import StreamnbError, reason
from streamnb.strings import printable

_INTERRUPTED = 130


def main() -> NoReturn:
    _start_lean()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # Tearing down numba and Arrow takes a tenth of a second, for nothing.


class _Unneeded:
    """pyarrow and numba import these only to see if they are there, which takes half a second."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"The streamnb command does not use {name}", name=name)


def _start_lean() -> None:
    sys.meta_path.insert(0, _Unneeded())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000, 20, 100)  # Imports make many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    from streamnb.cli.arguments import parse_arguments

    as_json = False
    try:
        parsed = parse_arguments(arguments)
        if parsed:
            name, options = parsed
            as_json = options.pop("json", False)
            _run_command(name, options, as_json)
    except BrokenPipeError:
        pass  # Whoever read the output has all that they want.
    except KeyboardInterrupt:
        print("streamnb: stopped. Run the same command again to carry on.", file=sys.stderr)
        return _INTERRUPTED
    except (StreamnbError, MemoryError, OSError) as error:
        message = str(error) if isinstance(error, StreamnbError) else f"{reason(error)}."
        if isinstance(error, MemoryError):
            message = "Out of memory. Try fewer --workers, or a smaller --partition-mb."
        print(f"streamnb: error: {printable(message)}", file=sys.stderr)
        if as_json and not isinstance(error, OSError):
            print(json.dumps({"error": message}))
        return getattr(error, "exit_status", 1)
    return 0


def _run_command(name: str, options: dict[str, Any], as_json: bool) -> None:
    from streamnb.cli.messages import showing_messages
    from streamnb.cli.rendering import describe
    from streamnb.options.parsing import parse_command

    # Checked here too, so that a mistake is named before the slow imports.
    output = getattr(parse_command(name, options), "output", "")
    rows_go_to_stdout = name == "classify" and output in (None, "-")
    if rows_go_to_stdout:
        options["output"] = "-"
    with showing_messages():
        result = getattr(streamnb, name)(**options)
    stream = sys.stderr if rows_go_to_stdout else sys.stdout
    text = json.dumps(result.to_dict()) if as_json else "\n".join(map(printable, describe(result)))
    print(text, file=stream)
