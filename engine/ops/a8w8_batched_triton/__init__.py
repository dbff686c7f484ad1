"""AITER's Triton kernel for a batch of row-wise scaled int8 GEMMs."""

ORDER = 0
