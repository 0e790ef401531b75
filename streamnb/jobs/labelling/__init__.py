"""Apply a model to the input, and bring the results where they are wanted."""
