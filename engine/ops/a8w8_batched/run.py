"""Runs a8w8-batched with a8w8's runner, which takes any size before M for a batch."""

from engine.ops.a8w8.run import A8w8Runner

RUNNER = A8w8Runner
