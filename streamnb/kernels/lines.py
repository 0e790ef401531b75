"""Find where lines and CSV records end."""

from numba import uint64

from streamnb.kernels.arrays import Bytes, Flags, Ints, Out
from streamnb.kernels.compiler import kernel
from streamnb.kernels.vectors import STRIDE, bytes_equal, trailing_zeros

_QUOTE, _NEWLINE, _RETURN = ord('"'), ord("\n"), ord("\r")


@kernel
def find_byte(text: Bytes, byte: int, found: Out[Ints]) -> int:
    """List the byte's positions. Returns how many there are, even if `found` is too short."""
    count, whole = 0, len(text) - len(text) % STRIDE
    for block in range(0, whole, STRIDE):
        bits = bytes_equal(text, block, byte)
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


@kernel
def join_records(
    text: Bytes,
    line_ends: Ints,
    quotes: Ints,
    delimiter: int,
    at_end: bool,
    last_lines: Out[Ints],
    malformed: Out[Flags],
) -> int:
    """Group lines into records, given where each line ends and each quote is.

    A quoted field must close just before a delimiter or the end of a line. If it does not,
    the record's first line alone is flagged, and reading goes on from the next. A record that
    is still open is left out, unless the file ends here. Returns the number of records.
    """
    count, line, quote = 0, 0, 0
    while line < len(line_ends):
        start = line_ends[line - 1] if line else 0
        last, inside, broken, scan = line, False, False, quote
        while scan < len(quotes) and not broken and (inside or quotes[scan] < line_ends[last]):
            at = quotes[scan]
            scan += 1
            if not inside:
                inside = at == start or text[at - 1] == delimiter
            elif at + 1 < len(text) and text[at + 1] == _QUOTE:
                scan += 1
            else:
                after = text[at + 1] if at + 1 < len(text) else _NEWLINE
                inside, broken = False, after != delimiter and after not in (_NEWLINE, _RETURN)
                while line_ends[last] <= at:
                    last += 1
        if inside and not at_end:
            break
        malformed[count] = inside or broken
        last_lines[count] = line if inside or broken else last
        line, count = last_lines[count] + 1, count + 1
        while quote < len(quotes) and quotes[quote] < line_ends[line - 1]:
            quote += 1
    return count
