"""Reads torch profiler traces: each GEMM's shape, layer and calls, and its time on the card.

`stream` decodes the events, `timeline` keeps what matters of them, `operators` knows what each op's inputs mean, and
`reader` counts the calls and joins replayed graphs with their captures.
"""
