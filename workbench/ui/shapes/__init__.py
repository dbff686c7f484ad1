"""The Shapes panel: the list of problems to sweep."""
