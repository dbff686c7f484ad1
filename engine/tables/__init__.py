"""AITER's tuned tables: their formats, how AITER looks a call up in them, and the rules of `check`."""
