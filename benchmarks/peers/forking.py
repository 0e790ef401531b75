"""Use every core from tools that hold the GIL."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_inherited: list[Callable[[int], Any]] = []


def in_forks(work: Callable[[int], T], n_forks: int) -> list[T]:
    """Call `work(0)`, `work(1)`... The forks inherit it, so a model in it is shared, not sent."""
    _inherited[:] = [work]
    with ProcessPoolExecutor(n_forks, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_call_inherited, range(n_forks)))


def _call_inherited(number: int) -> Any:
    return _inherited[0](number)
