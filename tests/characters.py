"""What each character is to the tokeniser, and the script that freezes this into its table.

Run `python -m tests.characters` on Python 3.11, whose Unicode version is the frozen one.
A changed table changes features, so it needs a new tokeniser version.
"""

import functools
import sys
import unicodedata

import numpy as np

from streamnb.features.characters import TABLE_FILE
from streamnb.kernels import folding

FROZEN = unicodedata.unidata_version == "14.0.0"


def _ranges(text):
    bounds = [[int(end, 16) for end in part.split("-")] for part in text.split()]
    return {point for ends in bounds for point in range(ends[0], ends[-1] + 1)}


# Thai and Lao, Myanmar, Khmer, kana and Han.
UNSPACED = _ranges(
    "E00-EFF 1000-109F A9E0-A9FF AA60-AA7F 1780-17FF 3005-3007 3021-3029 3031-303C 3040-30FF"
    " 31F0-31FF FF66-FF9F 1AFF0-1B16F 3400-4DBF 4E00-9FFF F900-FAFF 20000-3134F"
)
PICTURE_BLOCKS = _ranges("2600-27BF 1F000-1FAFF")
OTHER_EMOJI = _ranges(
    "A9 AE 203C 2049 2122 2194-2199 21A9-21AA 231A-231B 2328 23CF 23E9-23F3 23F8-23FA 24C2"
    " 25AA-25AB 25B6 25C0 25FB-25FE 2934-2935 2B05-2B07 2B1B-2B1C 2B50 2B55 3030 303D 3297 3299"
)
SPECIAL = {
    **dict.fromkeys(_ranges("FE00-FE0F E0100-E01EF"), folding.IGNORED),
    **dict.fromkeys(_ranges("1F3FB-1F3FF E0020-E007F"), folding.EMOJI_TAIL),
    **dict.fromkeys(_ranges("1F1E6-1F1FF"), folding.FLAG_HALF),
    0x200D: folding.JOINER,
    ord("_"): folding.LETTER,
}


def kind_of(character):
    point, category = ord(character), unicodedata.category(character)
    if point in SPECIAL:
        return SPECIAL[point]
    # Gaps in the picture blocks are reserved for emoji to come.
    if point in OTHER_EMOJI or (point in PICTURE_BLOCKS and category in ("So", "Cn")):
        return folding.EMOJI
    if category[0] in "LMN":
        return folding.UNSPACED if point in UNSPACED else folding.LETTER
    if category[0] in "PS":
        return folding.PUNCTUATION
    return folding.UNASSIGNED if category in ("Cn", "Cs") else folding.SEPARATOR


@functools.cache
def _compositions():
    """The characters that come first, and second, in some composed character."""
    firsts, seconds = _ranges("1100-1112"), _ranges("1161-1175 11A8-11C2")
    for character in map(chr, range(sys.maxunicode + 1)):
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            firsts.add(int(parts[0], 16))
            seconds.add(int(parts[1], 16))
    return firsts, seconds


def _entry(character):
    kind = kind_of(character)
    if kind == folding.UNASSIGNED:
        return kind << folding.KIND_SHIFT
    firsts, seconds = _compositions()
    lower = character.lower().replace("ς", "σ").encode()
    decomposed = unicodedata.normalize("NFD", character)
    is_base = ord(character) in firsts or (
        decomposed != character and not unicodedata.combining(decomposed[0])
    )
    return (
        int.from_bytes(character.encode(), "little") ^ int.from_bytes(lower, "little")
        | len(lower) << folding.LOWER_SIZE_SHIFT
        | kind << folding.KIND_SHIFT
        | unicodedata.combining(character) << folding.COMBINING_SHIFT
        | folding.NEVER_NFC * (not unicodedata.is_normalized("NFC", character))
        | folding.MAY_COMPOSE * (ord(character) in seconds)
        | folding.IS_BASE * is_base
    )


def build_table():
    entries = np.array([_entry(chr(point)) for point in range(sys.maxunicode + 1)], np.int64)
    table, blocks = np.unique(
        entries.reshape(-1, 1 << folding.BLOCK_BITS), axis=0, return_inverse=True
    )
    return blocks.ravel().astype(np.uint16), table.ravel()


if __name__ == "__main__":
    assert FROZEN, "run this on Python 3.11"
    blocks, table = build_table()
    np.savez_compressed(TABLE_FILE, blocks=blocks, table=table)
