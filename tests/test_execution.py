"""A step borrows a thread for reading only when its scheduler has one to spare."""

import threading

import pytest

from streamnb.execution.prefetch import ahead_if_idle
from streamnb.execution.runner import Threads
from streamnb.execution.steps import Step


@pytest.mark.parametrize(("n_steps", "n_readers"), [(1, 2), (2, 1)])
def test_a_step_reads_ahead_only_beside_an_idle_thread(n_steps, n_readers):
    together = threading.Barrier(n_steps, timeout=30)

    def read():
        together.wait()
        items = ((number, threading.get_ident()) for number in range(20))
        numbers, readers = zip(*ahead_if_idle(items, always=False), strict=True)
        together.wait()
        return numbers, len(set(readers))

    found = Threads(2).compute("", [Step(read) for _ in range(n_steps)])
    assert found == [(tuple(range(20)), n_readers)] * n_steps
