"""Which candidates to try, for how long, and which one wins."""
