"""Everything besides plain training and classifying, each against its own reference."""
