"""The files that users and AITER exchange with us."""
