"""Which candidates to try, and figures over the chosen rows."""
