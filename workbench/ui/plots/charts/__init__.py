"""A module for each plot, which makes its `Chart` from the board and the selection."""
