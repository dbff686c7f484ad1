"""The processes that build and measure, so that a crash costs one candidate."""
