import numpy as np

from gdviz.jit import prng


def test_random_streams_match_pinned_values():
    assert prng.generate_epoch_orders(8, 0, 0, 2).tolist() == [
        [1, 5, 4, 7, 0, 2, 6, 3],
        [5, 2, 4, 3, 6, 7, 1, 0],
    ]
    assert prng.generate_epoch_orders(8, 7, 0, 1, replace=True).tolist() == [[2, 6, 5, 2, 0, 4, 3, 3]]
    assert prng.generate_permutation(6, 0, prng.SPLIT_STREAM).tolist() == [0, 1, 3, 5, 4, 2]
    np.testing.assert_allclose(
        prng.generate_normal_pairs(1, 0, prng.INIT_STREAM), [[-0.49519307, 0.92396007]], 1e-7
    )


def test_python_and_compiled_permutations_match():
    permutations = np.empty((3, 50), np.int32)
    prng.fill_permutations(permutations, 2**32 - 1, 5, False)
    assert np.array_equal(permutations, prng.generate_epoch_orders(50, 2**32 - 1, 0, 8)[5:])


def test_permutations_are_uniform():
    permutations, counts = np.unique(prng.generate_epoch_orders(4, 1, 0, 48_000), axis=0, return_counts=True)
    assert np.array_equal(np.sort(permutations), np.tile(np.arange(4), (24, 1)))
    assert np.abs(counts - 2000).max() < 4 * np.sqrt(2000)


def test_noise_is_standard_normal():
    pairs = prng.generate_normal_pairs(50_000, 3, 0)
    np.testing.assert_allclose(pairs.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(pairs.T), np.eye(2), atol=0.02)
