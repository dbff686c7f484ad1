"""Timing AITER's own public op with two tables, in processes of their own."""
