"""All tuning logic. Nothing here imports Qt."""
