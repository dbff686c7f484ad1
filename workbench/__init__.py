"""The application: its command line and its window."""
