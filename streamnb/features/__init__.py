"""From Arrow text to hashed features."""
