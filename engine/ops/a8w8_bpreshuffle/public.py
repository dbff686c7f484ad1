"""The call of AITER's `gemm_a8w8_bpreshuffle`, which takes a8w8's arguments with W shuffled."""

from engine.ops.a8w8.public import RowwiseCall

PUBLIC = RowwiseCall
