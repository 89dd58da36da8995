"""Random numbers as pure functions of a seed, so any epoch is reproducible under any NumPy version.

All arithmetic is masked to 32 bits, so Python integers and compiled code produce the same values.
"""

import numpy as np
from numpy.typing import NDArray

from gdviz.jit.compiler import compile_kernel
from gdviz.utils.arrays import Floats, Ints

UINT32_MASK = 0xFFFFFFFF
# Epochs use streams from 0 upward, so the other uses of a seed take negative streams.
SPLIT_STREAM, INIT_STREAM, SUBSAMPLE_STREAM = -1, -2, -3


def hash_bits(bits: int) -> int:
    """Return a bijective 32-bit hash of `bits`, with the constants of Wellons's lowbias32."""
    bits &= UINT32_MASK
    bits = ((bits ^ (bits >> 16)) * 0x7FEB352D) & UINT32_MASK
    bits = ((bits ^ (bits >> 15)) * 0x846CA68B) & UINT32_MASK
    return bits ^ (bits >> 16)


def derive_stream(seed: int, stream_index: int) -> tuple[int, int]:
    """Return (key, stride); draw i is `hash_bits(key + i * stride)`. The stride separates the streams."""
    key = hash_bits(hash_bits(seed + 0x9E3779B9) + stream_index)
    return key, hash_bits(key + seed + 1) | 1


def fill_permutations(orders: NDArray[np.int32], seed: int, first_epoch: int, replace: bool) -> None:
    """Fill each row of `orders` with one epoch's row indices.

    Parameters
    ----------
    orders : ndarray of shape (n_epochs, n_rows)
    seed : int
    first_epoch : int
        Epoch, and thus stream index, of `orders[0]`.
    replace : bool
        Sample with replacement instead of using a Fisher-Yates shuffle.
    """
    epoch_count, row_count = orders.shape
    for epoch in range(epoch_count):
        key, stride = derive_stream(seed, first_epoch + epoch)
        order = orders[epoch]
        # Separate from the swaps, so that the processor can compute many draws in parallel.
        for i in range(row_count):
            order[i] = (hash_bits(key + i * stride) * (row_count if replace else i + 1)) >> 32
        for i in range(0 if replace else row_count):
            j = np.uint32(order[i])
            order[i] = order[j]
            order[j] = i


def fill_normal_pairs(pairs: Floats, seed: int, first_stream: int) -> None:
    """Fill each row of `pairs` with two standard normal samples (Box-Muller).

    Parameters
    ----------
    pairs : ndarray of shape (n_pairs, 2)
    seed, first_stream : int
        Row i uses stream `first_stream + i` of `seed`.
    """
    for i in range(len(pairs)):
        key, stride = derive_stream(seed, first_stream + i)
        radius = np.sqrt(-2 * np.log((hash_bits(key) + 0.5) / 2**32))
        angle = 2 * np.pi * hash_bits(key + stride) / 2**32
        pairs[i, 0], pairs[i, 1] = radius * np.cos(angle), radius * np.sin(angle)


def generate_epoch_orders(
    count: int, seed: int, first_epoch: int, epoch_count: int, replace: bool = False
) -> NDArray[np.int32]:
    """Return the row order of `epoch_count` consecutive epochs, starting at `first_epoch`.

    Parameters
    ----------
    count : int
        Number of rows.
    seed, first_epoch, epoch_count : int
    replace : bool
        Sample with replacement instead of shuffling.

    Returns
    -------
    ndarray of shape (epoch_count, count)
    """
    orders = np.empty((epoch_count, count), np.int32)
    compile_kernel(fill_permutations)(orders, seed, first_epoch, replace)
    return orders


def generate_permutation(count: int, seed: int, stream: int) -> Ints:
    """Return a random permutation of `range(count)`, determined by `seed` and the index `stream`."""
    return generate_epoch_orders(count, seed, stream, 1).ravel().astype(np.int64)


def generate_normals(count: int, seed: int, stream: int) -> Floats:
    """Return `count` standard normal samples.

    Parameters
    ----------
    count : int
    seed, stream : int
        Source of the first two samples. The rest come from streams that nothing else uses.
    """
    extra_pairs = generate_normal_pairs((count - 1) // 2, hash_bits(seed + stream), -(2**30))
    return np.concatenate([generate_normal_pairs(1, seed, stream), extra_pairs]).ravel()[:count]


def generate_normal_pairs(count: int, seed: int, first_stream: int) -> Floats:
    """Return (`count`, 2) standard normal samples; row i uses stream `first_stream + i` of `seed`."""
    pairs = np.empty((count, 2))
    compile_kernel(fill_normal_pairs)(pairs, seed, first_stream)
    return pairs
