"""The results of sweeps: in memory, and in the session file."""
