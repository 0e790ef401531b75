"""Tables, and the phrases that several results share.

rich's own tables wrap cells to the terminal's width, which would break up paths in a log.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from streamnb.options.groups import Options
from streamnb.options.parsing import flag_of
from streamnb.strings import counted, printable

if TYPE_CHECKING:
    from streamnb.jobs.classify import Classified
    from streamnb.jobs.evaluate import Evaluation
    from streamnb.jobs.summaries import Learned

Lines = Iterator[str]
Cell = str | float | None

MOST_ROWS = 30


class Right(str):
    """The heading of a column that is set to the right."""


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Cell]], most: int | None = MOST_ROWS
) -> Lines:
    """A blank line and then the table; nothing if it has no rows."""
    every = list(rows)
    if not every:
        return
    shown = every[:most]
    cells = [[_cell(value) for value in row] for row in (headings, *shown)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for row in cells:
        yield "  ".join(map(_padded, row, widths, headings)).rstrip()
    if len(every) > len(shown):
        yield f"... and {len(every) - len(shown):,} more (see --json)"


def _cell(value: Cell) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return printable(value)
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def _padded(cell: str, width: int, heading: str) -> str:
    gap = " " * (width - cell_len(cell))
    return gap + cell if isinstance(heading, Right) else cell + gap


def flags(options: Options) -> str:
    """The options that differ from their defaults, as they would be typed."""
    words = []
    for name, value in options.model_dump(exclude_defaults=True).items():
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        elif name in ("text", "where"):
            words += [word for item in value for word in (flag_of(name), item)]
        else:
            words += [flag_of(name), *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)


def rows_read(result: "Learned | Classified | Evaluation", used: str) -> Lines:
    """Account for every row, if any was left out."""
    if result.without_text:
        yield (
            f"No text in {counted(result.without_text, 'row')}, which count as empty documents. "
            "If that is a surprise, check --text."
        )
    n_rows, unlabelled = result.rows, getattr(result, "unlabelled", 0)
    left_out = {
        "not selected": result.not_selected,
        "unlabelled": unlabelled,
        "bad": result.bad_rows,
    }
    if n_left_out := sum(left_out.values()):
        counts = {used: n_rows - n_left_out, **left_out}
        shares = ", ".join(f"{count:,} {fate}" for fate, count in counts.items() if count)
        yield f"Read {counted(n_rows, 'row')}: {shares}."
