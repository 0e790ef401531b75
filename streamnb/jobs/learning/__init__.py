"""Change a draft of a model: count, add, take out, retune and review."""
