"""The limit that CK's padded kernels put on the size of an output."""

from engine.core.tiling import Tile


def padded_past_2_gib(m: int, n: int, tile: Tile, backend: str = "ck") -> str:
    """A veto, for an output of 16-bit values.

    CK drops a store to padding by adding 2³¹ to its offset. From 2 GiB on, that wraps round to the first rows.
    CK Tile does so only for padded columns: it leaves rows past the end to the buffer's range check.
    """
    rows, columns = m + -m % tile.m, n + -n % tile.n
    padded = columns != n or (rows != m and backend != "cktile")
    if padded and 2 * ((rows - 1) * n + columns) > 2**31:
        return "the output passes 2 GiB once it is padded to whole tiles, so CK would overwrite its first rows"
    return ""
