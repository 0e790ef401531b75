"""The first stage of tokenising: copy text so that its words are runs of bytes above PAIR."""

from numba import int64, uint64

from streamnb.kernels.arrays import Bytes, Flags, Ints, Out, UInt16s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import (
    STRIDE,
    fold_ascii,
    load_4_bytes,
    mask_above,
    store_4_bytes,
    trailing_zeros,
)

PAIR = 1
"""Stands before a pair of unspaced characters, which is a feature but not a word."""

# What a character is to the tokeniser.
SEPARATOR, LETTER, UNSPACED, PUNCTUATION, EMOJI, FLAG_HALF, EMOJI_TAIL, JOINER = range(8)
IGNORED, UNASSIGNED = 8, 9

# A character's entry in the table. The low 32 bits, xor its UTF-8, give its lower case.
LOWER_SIZE_SHIFT, KIND_SHIFT, COMBINING_SHIFT = 32, 36, 48
NEVER_NFC, MAY_COMPOSE, IS_BASE = 1 << 40, 1 << 41, 1 << 42
BLOCK_BITS = 7

LONGEST_MARK_RUN = 255
_ZERO_WIDTH_JOINER = 0x8D80E2
_INVALID = UNASSIGNED << KIND_SHIFT
_KIND_AND_NFC = 15 << KIND_SHIFT | NEVER_NFC | MAY_COMPOSE | 255 << COMBINING_SHIFT


@helper
def _entry(point: int, blocks: UInt16s, table: Ints) -> int:
    block = int64(blocks[uint64(point >> BLOCK_BITS)])
    return table[uint64(block << BLOCK_BITS | point & (1 << BLOCK_BITS) - 1)]  # type: ignore[no-any-return]


@helper
def _point_of_3_bytes(raw: int) -> int:
    return (raw & 0xF) << 12 | raw >> 2 & 0xFC0 | raw >> 16 & 0x3F


@helper
def _character(
    text: Bytes, at: int, end: int, blocks: UInt16s, table: Ints
) -> tuple[int, int, int]:
    """The table entry, UTF-8 and size of a character. A byte that starts none is unassigned."""
    if at + 4 <= len(text):
        raw = load_4_bytes(text, at)
    else:
        raw = 0
        for ahead in range(len(text) - at):
            raw |= int64(text[at + ahead]) << (8 * ahead)
    if raw & 0xC0E0 == 0x80C0:
        size, least, raw = 2, 0x80, raw & 0xFFFF
        point = (raw & 0x1F) << 6 | raw >> 8 & 0x3F
    elif raw & 0xC0C0F0 == 0x8080E0:
        size, least, raw = 3, 0x800, raw & 0xFFFFFF
        point = _point_of_3_bytes(raw)
    elif raw & 0x80 == 0:
        size, least, raw = 1, 0, raw & 0xFF
        point = raw
    elif raw & 0xC0C0C0F8 == 0x808080F0:
        size, least = 4, 0x10000
        point = (raw & 7) << 18 | raw << 4 & 0x3F000 | raw >> 10 & 0xFC0 | raw >> 24 & 0x3F
    else:
        return _INVALID, 0, 1
    if at + size > end or point < least or point > 0x10FFFF:
        return _INVALID, 0, 1
    return _entry(point, blocks, table), raw, size


@helper
def _plain_stretch(
    text: Bytes, at: int, size: int, wide: int, telling: int, blocks: UInt16s, table: Ints
) -> tuple[int, int]:
    """How many of `size` bytes are ASCII or letters that stay as they are, and the last's entry.

    `wide` has a bit for each byte beyond ASCII, and `telling` masks what matters in an entry.
    """
    last, past = IS_BASE, 0
    while wide:
        place = trailing_zeros(wide)
        if place >= size:
            break
        entry, _, width = _character(text, at + place, at + size, blocks, table)
        if entry & telling != LETTER << KIND_SHIFT:
            size = place
            break
        last, past = entry, place + width
        wide &= uint64(-2) << uint64(past - 1)
    return size, last if past == size else IS_BASE


@helper
def _unspaced_run(
    text: Bytes, previous: int, telling: int, blocks: UInt16s, table: Ints, out: Bytes
) -> tuple[int, int]:
    """Pair up plain, unspaced characters of three bytes, as `fold` would with more to ask.

    Each writes 11 bytes from `out[1]` on. Returns how many there were, and the last.
    """
    most = max(min((len(text) - 1) // 3, (len(out) - 1) // 11), 0)
    for count in range(most):
        raw = load_4_bytes(text, 3 * count) & 0xFFFFFF
        kind = _entry(_point_of_3_bytes(raw), blocks, table) & telling
        if raw & 0xC0C0F0 != 0x8080E0 or kind != UNSPACED << KIND_SHIFT:
            return count, previous
        store_4_bytes(out, 11 * count, previous << 8 | PAIR)
        store_4_bytes(out, 11 * count + 4, raw)
        store_4_bytes(out, 11 * count + 8, raw)
        previous = raw
    return most, previous


@kernel
def fold(
    text: Bytes,
    offsets: Ints,
    blocks: UInt16s,
    table: Ints,
    lowercase: bool,
    punctuation: bool,
    folded: Out[Bytes],
    folded_offsets: Out[Ints],
    needs_nfc: Out[Flags],
) -> int:
    """Fold each document, and flag those that may not be in NFC.

    Returns how many are flagged, or -1 if `folded` is too small. The output starts with a
    zero and ends with 2 * STRIDE of them, so later stages may read past a word.
    """
    case_bit = 32 if lowercase else 0
    stop_at_punctuation = uint64(-1 if punctuation else 0)
    telling = _KIND_AND_NFC | (0xFFFFFFFF if lowercase else 0)
    last_vector, room = len(text) - STRIDE, len(folded) - 4 * STRIDE
    folded[0] = 0
    to, flagged = 1, 0
    for doc in range(len(offsets) - 1):
        folded_offsets[doc] = to
        at, end = offsets[doc], offsets[doc + 1]
        previous, previous_raw, previous_size = SEPARATOR, 0, 0
        starter, combining, doubtful = 0, 0, 0
        while at < end and to <= room:
            if at <= last_vector and (previous != UNSPACED or text[uint64(at)] < 128):
                stops = fold_ascii(text, at, folded, to, case_bit) & stop_at_punctuation
                wide = mask_above(text, at, 127)
                if stops | wide == 0 and end - at >= STRIDE:  # Kept apart so that it is predicted.
                    at, to = at + STRIDE, to + STRIDE
                    previous, starter, combining = SEPARATOR, IS_BASE, 0
                    continue
                step = min(trailing_zeros(stops), end - at)
                step, last = _plain_stretch(text, at, step, wide, telling, blocks, table)
                if step:
                    at, to = at + step, to + step
                    previous, starter, combining = SEPARATOR, last, 0
                if step == STRIDE or at == end:
                    continue

            entry, raw, size = _character(text, at, end, blocks, table)
            at += size
            order = entry >> COMBINING_SHIFT
            if order or entry & (NEVER_NFC | MAY_COMPOSE):
                doubtful |= entry & NEVER_NFC or 0 < order < combining
                doubtful |= entry & MAY_COMPOSE and starter & IS_BASE
            starter, combining = starter if order else entry, order

            kind = entry >> KIND_SHIFT & 15
            if lowercase:
                raw, size = raw ^ entry & 0xFFFFFFFF, entry >> LOWER_SIZE_SHIFT & 7
            if kind == LETTER:
                store_4_bytes(folded, to, raw)
                to += size
            elif kind == IGNORED:
                continue
            elif kind == JOINER and previous == EMOJI:
                pass
            elif kind in (SEPARATOR, UNASSIGNED, JOINER) or (
                kind == PUNCTUATION and not punctuation
            ):
                folded[uint64(to)] = 0
                to, kind = to + 1, SEPARATOR
            else:  # A word of its own, unless it continues the emoji before it.
                if kind == UNSPACED and previous == UNSPACED:
                    folded[uint64(to - 1)] = PAIR
                    store_4_bytes(folded, to, previous_raw)
                    store_4_bytes(folded, to + previous_size, raw)
                    to += previous_size + size
                if kind == EMOJI and previous == JOINER:
                    store_4_bytes(folded, to - 1, _ZERO_WIDTH_JOINER)
                    to += 2
                elif kind == EMOJI_TAIL and previous == EMOJI:
                    to -= 1
                elif kind == FLAG_HALF and previous == FLAG_HALF:
                    to, kind = to - 1, SEPARATOR
                else:
                    folded[uint64(to)] = 0
                    to += 1
                store_4_bytes(folded, to, raw)
                folded[uint64(to + size)] = 0
                to += size + 1
                previous_raw, previous_size = raw, size
                kind = EMOJI if kind == EMOJI_TAIL else kind
            previous = kind
            if kind == UNSPACED and size == 3:
                rest, out = text[at : end + 1], folded[to - 1 : room]
                count, previous_raw = _unspaced_run(rest, raw, telling, blocks, table, out)
                if count:
                    at, to = at + 3 * count, to + 11 * count
                    starter, combining = _entry(_point_of_3_bytes(previous_raw), blocks, table), 0
        if to > room:
            return -1
        folded[to] = 0
        to += 1
        needs_nfc[doc] = doubtful != 0
        flagged += doubtful != 0
    folded_offsets[len(offsets) - 1] = to
    for ahead in range(2 * STRIDE):
        folded[to + ahead] = 0
    return flagged


@kernel
def blank_for_nfc(text: Out[Bytes], offsets: Ints, blocks: UInt16s, table: Ints) -> None:
    """Turn into spaces whatever a normaliser must not see.

    That is invalid UTF-8; characters newer than the table, which it might reorder; and the
    end of an absurd run of marks, which would take it quadratic time.
    """
    for doc in range(len(offsets) - 1):
        at, marks = offsets[doc], 0
        while at < offsets[doc + 1]:
            entry, _, size = _character(text, at, offsets[doc + 1], blocks, table)
            kind = entry >> KIND_SHIFT & 15
            is_mark = entry >> COMBINING_SHIFT or (entry & NEVER_NFC and not entry & IS_BASE)
            marks = marks + 1 if is_mark else 0
            if kind == UNASSIGNED or marks > LONGEST_MARK_RUN:
                for ahead in range(size):
                    text[at + ahead] = ord(" ")
            at += size
