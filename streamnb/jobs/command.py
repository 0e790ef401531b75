"""Make a job, which takes one options object, callable with those options as keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from streamnb.errors import UsageError
from streamnb.options.commands import COMMANDS, Command
from streamnb.options.parsing import parse_command

P = ParamSpec("P")
C = TypeVar("C", bound=Command)
R = TypeVar("R")


def command(
    options: Callable[P, C],
) -> Callable[[Callable[[C], R]], Callable[Concatenate[Any, P], R]]:
    """`options` is the job's options class, from which editors learn its keywords."""

    def decorate(job: Callable[[C], R]) -> Any:
        kind = COMMANDS[job.__name__]
        assert kind is options

        @functools.wraps(job)
        def run(*arguments: Any, **keywords: Any) -> R:
            names = kind.positional[: len(arguments)]
            if len(arguments) > len(names) or keywords.keys() & set(names):
                raise UsageError(
                    f"{job.__name__}() takes {', '.join(kind.positional)} by position, each once. "
                    "Put several inputs in a list."
                )
            given = dict(zip(names, arguments, strict=True)) | keywords
            return job(parse_command(job.__name__, given))  # type: ignore[arg-type]

        run.__doc__ = kind.__doc__
        run.__signature__ = _signature(kind)  # type: ignore[attr-defined]
        return run

    return decorate


def _signature(kind: type[Command]) -> inspect.Signature:
    fields = kind.model_fields
    return inspect.Signature(
        [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD
                if name in kind.positional
                else inspect.Parameter.KEYWORD_ONLY,
                default=None if fields[name].is_required() else fields[name].default,
            )
            for name in dict.fromkeys([*kind.positional, *fields])
        ]
    )
