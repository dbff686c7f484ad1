"""What is listed for tuning, a plain list of shapes or a workload, and the ways to change it."""
