"""Work described as plain functions, and the Dask graph that runs it."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Step(Generic[T]):
    """A pure function of its inputs' results. It may run twice."""

    function: Callable[..., T]
    inputs: Sequence[Any] = ()
    """Other steps, or Dask delayed values."""
    n_bytes: int = 0
    """What it adds to the job's progress."""


def merge_tree(steps: Sequence[Step[T]], merge: Callable[[T, T], T]) -> Step[T]:
    """Merging in pairs keeps the fewest results in memory."""
    if len(steps) == 1:
        return steps[0]
    return Step(merge, [merge_tree(half, merge) for half in halves(steps)])


def halves(items: Sequence[T]) -> list[Sequence[T]]:
    """None of a single item."""
    return [items[: len(items) // 2], items[len(items) // 2 :]] if len(items) > 1 else []


class Graph:
    """Dask tasks with keys of their own, so that no result is shared with another job."""

    def __init__(self, wrap: Callable[[Step[Any]], Callable[..., Any]]) -> None:
        self.tasks: dict[Any, Any] = {}
        self.n_bytes: dict[Any, int] = {}
        self._wrap = wrap
        self._job = secrets.token_hex(8)

    def add(self, step: Step[Any] | Any) -> Any:
        """Returns the step's key."""
        if not isinstance(step, Step):
            if step.key not in self.tasks:
                self.tasks.update(step.__dask_graph__())
            return step.key
        name = "streamnb_merge" if step.inputs else "streamnb_read"
        key = self.add_task(name, self._wrap(step), [self.add(part) for part in step.inputs])
        if step.n_bytes:
            self.n_bytes[key] = step.n_bytes
        return key

    def add_task(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: Sequence[Any],
        after: Sequence[Any] = (),
    ) -> Any:
        """The task waits for the keys in `after` too, but is not given their results."""
        from dask.task_spec import Task, TaskRef

        if after:
            function = partial(_call_with_first, function, len(inputs))
        key = f"{name}-{self._job}", len(self.tasks)
        self.tasks[key] = Task(key, function, *map(TaskRef, [*inputs, *after]))
        return key


def _call_with_first(function: Callable[..., T], n_arguments: int, *arguments: Any) -> T:
    return function(*arguments[:n_arguments])
