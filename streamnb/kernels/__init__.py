"""Compiled loops. They take arrays and scalars, release the GIL, and never allocate."""
