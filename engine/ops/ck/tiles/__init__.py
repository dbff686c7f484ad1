"""Instances of classic CK that AITER does not list: what the user chooses of one, and how the rest is derived."""
