"""The stated limits. Input past one is refused by name."""

DOCUMENT_BYTES = 256 * 2**20
"""One document, or one JSONL line or CSV record."""

NESTING = 200
"""Arrays and objects inside one another in a JSONL line."""

CLASSES = 100_000

LABEL_CHARACTERS = 1_000

BAD_ROWS = 1_000_000
"""Rows that one run may skip."""
