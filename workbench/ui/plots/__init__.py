"""The plot panel. `charts/` says what each plot contains, and the other modules draw it."""
