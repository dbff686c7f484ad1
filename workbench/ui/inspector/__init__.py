"""The inspector: the panel that shows everything known about the selected candidate."""
