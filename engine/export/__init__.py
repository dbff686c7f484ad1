"""Writing results and merged rows into the files that AITER reads, under one policy."""
