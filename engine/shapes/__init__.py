"""Reading problems from lists of shapes, logs, traces and models."""
