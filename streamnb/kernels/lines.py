"""Find where lines and CSV records end."""

from numba import uint64

from streamnb.kernels.arrays import Bytes, Flags, Ints, Out
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import STRIDE, mask_equal, trailing_zeros

_QUOTE, _NEWLINE, _RETURN, _SPACE, _TAB = b'"\n\r \t'


@kernel
def find_byte(text: Bytes, byte: int, found: Out[Ints]) -> int:
    """List the byte's positions. Returns how many there are, even if `found` is too short."""
    count, whole = 0, len(text) - len(text) % STRIDE
    for block in range(0, whole, STRIDE):
        bits = mask_equal(text, block, byte)
        while bits:
            if count < len(found):
                found[count] = block + trailing_zeros(bits)
            count, bits = count + 1, bits & bits - uint64(1)
    for at in range(whole, len(text)):
        if text[at] == byte:
            if count < len(found):
                found[count] = at
            count += 1
    return count


@helper
def _ends_cell(text: Bytes, at: int, delimiter: int) -> bool:
    if at < len(text) and text[at] == delimiter:
        return True
    while at < len(text) and text[at] == _RETURN:
        at += 1
    return at == len(text) or bool(text[at] == _NEWLINE)


@kernel
def join_records(
    text: Bytes,
    line_ends: Ints,
    quotes: Ints,
    delimiter: int,
    may_continue_from: int,
    last_lines: Out[Ints],
    malformed: Out[Flags],
) -> int:
    """Group lines into records, given where each line ends and each quote is.

    A quoted cell must close just before a delimiter or the end of a line. If it does not,
    the record's first line alone is flagged, and reading goes on from the next. A record that
    is still open is left out if it starts at or after `may_continue_from`. Returns the number
    of records.
    """
    count, line, quote = 0, 0, 0
    # A cell that is open at a line end before here is known to fail. This keeps the scan linear.
    doomed_until = 0
    while line < len(line_ends):
        start = line_ends[line - 1] if line else 0
        last, inside, broken, scan = line, False, False, quote
        while scan < len(quotes) and not broken and (inside or quotes[scan] < line_ends[last]):
            at = quotes[scan]
            scan += 1
            if not inside:
                inside = at == start or text[at - 1] == delimiter
            elif line_ends[line] <= min(at, doomed_until):
                inside, broken = False, True
            elif at + 1 < len(text) and text[at + 1] == _QUOTE:
                scan += 1
            elif _ends_cell(text, at + 1, delimiter):
                inside = False
                while line_ends[last] <= at:
                    last += 1
            else:
                inside, broken, doomed_until = False, True, max(doomed_until, at)
        if inside and start >= may_continue_from:
            break
        if inside:
            doomed_until = len(text)
        malformed[count] = inside or broken
        last_lines[count] = line if inside or broken else last
        line, count = last_lines[count] + 1, count + 1
        while quote < len(quotes) and quotes[quote] < line_ends[line - 1]:
            quote += 1
    return count


@kernel
def find_empty_records(text: Bytes, offsets: Ints, delimiter: int, empty: Out[Flags]) -> None:
    """Flag the records that hold only delimiters, white space and empty quotes."""
    for record in range(len(empty)):
        at, end = offsets[record], offsets[record + 1]
        while at < end:
            if text[at] == delimiter or text[at] in (_SPACE, _TAB, _RETURN, _NEWLINE):
                at += 1
            elif text[at] == _QUOTE and at + 1 < end and text[at + 1] == _QUOTE:
                at += 2
            else:
                break
        empty[record] = at == end


@kernel
def count_cells(text: Bytes, offsets: Ints, delimiter: int, n_cells: Out[Ints]) -> None:
    """Count each well-formed record's cells; 0 if it has a stray, unquoted carriage return."""
    for record in range(len(n_cells)):
        start, end = offsets[record], offsets[record + 1]
        while end > start and text[end - 1] in (_NEWLINE, _RETURN):
            end -= 1
        count, cell, inside = 1, start, False
        for at in range(start, end):
            if text[at] == _QUOTE and text[cell] == _QUOTE:
                inside = not inside
            elif text[at] == delimiter and not inside:
                count, cell = count + 1, at + 1
            elif text[at] == _RETURN and not inside:
                count = 0
                break
        n_cells[record] = count
