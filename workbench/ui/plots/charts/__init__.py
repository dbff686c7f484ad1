"""One module for each plot, whose `make` builds a `Chart` from the selection and its results."""
