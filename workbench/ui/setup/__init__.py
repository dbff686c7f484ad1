"""The bar at the top of the window, which selects what to sweep and where."""
