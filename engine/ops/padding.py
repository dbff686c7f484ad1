"""The limit that CK's padded kernels put on the size of an output."""

from engine.ops.base import Tile


def padded_past_2_gib(m: int, n: int, tile: Tile) -> str:
    """A veto, for an output of 16-bit values.

    CK drops a store to padding by adding 2³¹ to its offset. From 2 GiB on, that wraps round to the first rows.
    """
    rows, columns = m + -m % tile.m, n + -n % tile.n
    if (rows, columns) != (m, n) and 2 * ((rows - 1) * n + columns) > 2**31:
        return "the output passes 2 GiB once it is padded to whole tiles, so CK would overwrite its first rows"
    return ""
