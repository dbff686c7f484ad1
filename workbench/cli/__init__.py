"""The command line. It parses arguments and prints; the work is done in `engine.workflows`."""
