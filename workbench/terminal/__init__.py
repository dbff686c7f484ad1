"""What long work does in a terminal or a notebook, for the command line and the Python API alike."""
