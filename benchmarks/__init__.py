"""The source of every figure in docs/internals/performance.md."""
