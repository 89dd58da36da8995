"""Search for the frequencies at which a·sin(ωx) may fit the data."""

import numpy as np

from gdviz.objectives.local_geometry import find_grid_minima
from gdviz.utils.arrays import Floats

MAX_CYCLES = 100_000  # over the range of x; the FFT's cost grows with this
BINS_PER_CYCLE = 4  # of the uniform grid that x is binned on, at the highest frequency
FFT_PADDING_FACTOR = 2  # frequency samples per half-width of a spectral peak
PEAK_COUNT = 4  # peaks to refine; the model's phase is fixed, so the highest may not fit best
SAMPLES_PER_MINIMUM = 16
LOW_FREQUENCY_OCTAVES = 8  # down to the lowest candidate frequency, at which the sine is effectively linear
MINIMA_PER_SIDE = 4  # on each side of a peak


def scan_frequencies(rows: Floats, sample: Floats) -> Floats:
    """Return candidate frequencies near zero and each strong spectral peak, several per local minimum.

    The spectrum uses all `rows`; the refinement of its peaks uses only `sample`.
    """
    x, y = rows.T
    max_frequency = min(np.pi / np.median(np.diff(np.unique(x))), 2 * np.pi * MAX_CYCLES / np.ptp(x))
    peaks = [
        _refine_frequency(sample, peak, np.pi / np.ptp(x))
        for peak in _find_spectral_peaks(x, y, max_frequency)
    ]
    spacing = 2 * np.pi / np.abs(x).max() / SAMPLES_PER_MINIMUM
    offsets = np.arange(-MINIMA_PER_SIDE * SAMPLES_PER_MINIMUM, MINIMA_PER_SIDE * SAMPLES_PER_MINIMUM + 1)
    candidates = np.unique(np.rint(np.array([0, *peaks]) / spacing)[:, None] + offsets) * spacing
    low_frequencies = spacing / 2.0 ** np.arange(LOW_FREQUENCY_OCTAVES, 0, -1)
    return np.concatenate(
        [
            low_frequencies,
            candidates[(candidates > 0) & (candidates <= max(max_frequency, spacing * SAMPLES_PER_MINIMUM))],
        ]
    )


def _find_spectral_peaks(x: Floats, y: Floats, max_frequency: float) -> Floats:
    """Return the strongest frequencies up to `max_frequency`, by an FFT of `y` binned linearly on `x`."""
    from scipy.fft import next_fast_len, rfft

    bin_width = 2 * np.pi / max_frequency / BINS_PER_CYCLE
    fractions, bin_indices = np.modf((x - x.min()) / bin_width)
    binned_y = np.bincount(bin_indices.astype(int), y * (1 - fractions), int(bin_indices.max()) + 2)
    binned_y[1:] += np.bincount(bin_indices.astype(int), y * fractions)
    fft_size = next_fast_len(2 * FFT_PADDING_FACTOR * len(binned_y), real=True)
    cycles = np.arange(fft_size // BINS_PER_CYCLE + 1) / fft_size  # cycles per bin
    attenuation = np.sinc(cycles) ** 2  # by linear binning
    amplitudes = np.abs(rfft(binned_y, fft_size)[: len(cycles)]) / attenuation
    return find_grid_minima(2 * np.pi * cycles / bin_width, -amplitudes, PEAK_COUNT)


def _refine_frequency(rows: Floats, frequency: float, radius: float) -> float:
    """Return the best frequency within `radius` of `frequency` for a sinusoid of free phase.

    Far from x = 0, one spectral peak contains thousands of local minima of the fixed-phase loss.
    """
    from scipy.optimize import minimize_scalar

    x, y = rows[:, 0] - rows[:, 0].mean(), rows[:, 1]

    def compute_residual(shift: float) -> float:
        angles = (frequency + shift * radius) * x
        basis = np.array([np.sin(angles), np.cos(angles)])
        return float(-(basis @ y) @ np.linalg.lstsq(basis @ basis.T, basis @ y)[0])

    return float(frequency + radius * minimize_scalar(compute_residual, bounds=(-1, 1), method="bounded").x)
