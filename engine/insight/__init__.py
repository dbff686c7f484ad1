"""Explaining results: tile fit, roofline, and why a candidate has its row."""
