"""The tokeniser's character table, frozen at Unicode 14 so that every Python agrees."""

import functools
from pathlib import Path

import numpy as np

from streamnb.kernels.arrays import Ints, UInt16s

TABLE_FILE = Path(__file__).with_name("unicode-14.npz")


@functools.cache
def character_table() -> tuple[UInt16s, Ints]:
    """Each block's number, and the entries of the distinct blocks (see `kernels.folding`)."""
    with np.load(TABLE_FILE) as stored:
        return stored["blocks"], stored["table"]
