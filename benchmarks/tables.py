"""Markdown tables, printed a row at a time."""

import math

from benchmarks.processes import Run


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def figure(value: float, decimals: int = 0, prefix: str = "", unit: str = "") -> str:
    """Blank for what was not measured."""
    return "" if math.isnan(value) else f"{prefix}{value:,.{decimals}f}{unit}"


def seconds_of(run: Run) -> str:
    return figure(run.seconds, 2, "over " * run.was_stopped)


def ratio(run: Run | None, reference: Run | None) -> str:
    """How many times as long `run` took."""
    if not run or not reference or reference.was_stopped:
        return ""
    return figure(run.seconds / reference.seconds, 2, "over " * run.was_stopped, "x")
