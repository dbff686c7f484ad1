"""The Results panel: one row for each shape, and the edits that can be made to it."""
