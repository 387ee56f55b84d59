"""The sines that fit samples best, however those are spaced: the Lomb-Scargle periodogram with a
floating mean. A Fourier transform finds its peaks, and exact sums then rank them.
"""

from typing import Any

import numpy as np

from lsqcore._types import Floats

#: Frequencies for each cycle over the span. A long gap makes fringes that differ very little.
_OVERSAMPLING = 8
_MOST_CELLS = 1 << 21
_MOST_PEAKS, _KEPT_PEAKS = 48, 3
#: Uneven samples are spread over this many cells to each side, by a bell of this variance.
_REACH, _VARIANCE = 4, 0.85


def best_waves(times: Floats, y: Floats, weights: Floats, low: Floats, high: Floats) -> Floats:
    """(curves, choices, 4): amplitude, frequency, phase and offset, with NaN for no more.

    `times` rise from 0, and each curve's frequency is between its `low` and `high`.
    """
    step, size, is_even = _grid(times, float(np.max(np.where(high < np.inf, high, 2 * low))))
    weights = weights / weights.sum(axis=1, keepdims=True)
    mean = np.sum(weights * y, axis=1, keepdims=True)
    excess, waves, count = weights * (y - mean), [], _MOST_CELLS // size + 1
    for first in range(0, len(y), count):
        some = slice(first, first + count)
        shared = weights[some] if (weights[some] != weights[first]).any() else weights[first, None]
        wave, once, twice = (
            _transform(turn * times / step, values, size, is_even)
            for turn, values in ((1, excess[some]), (1, shared), (2, shared))
        )
        cells = _highest(
            _fitted(wave, once, twice, 1e-3)[1], low[some] * size * step, high[some] * size * step
        )
        frequencies = np.clip(cells / (size * step), low[some, None], high[some, None])
        waves.append(_ranked(times, excess[some], weights[some], frequencies))
    found = np.concatenate(waves)
    found[..., 3] += mean
    return found


def _grid(times: Floats, wanted: float) -> tuple[float, int, bool]:
    """The cell's width, the number of cells, and whether each sample lies on one."""
    span, gaps = times[-1], np.diff(times)
    gaps = np.sort(gaps[gaps > 1e-9 * span])
    most = max(_MOST_CELLS, 1 << (2 * _OVERSAMPLING * len(times)).bit_length())
    step = span / np.rint(span / gaps[len(gaps) // 2])
    is_even = _OVERSAMPLING * span <= most * step and 2 * wanted * step <= 1
    is_even = is_even and np.abs(times / step - np.rint(times / step)).max() < 0.01
    if not is_even:  # the closest samples resolve far more than the usual ones do
        highest = max(0.5 / gaps[len(gaps) // 10], wanted)
        step = max(0.25 / highest, _OVERSAMPLING * span / most)
    return step, 1 << int(_OVERSAMPLING * span / step - 1).bit_length(), bool(is_even)


def _transform(places: Floats, values: Floats, size: int, is_even: bool) -> Any:
    """sum(values * exp(-2 pi i k places / size)), for each k that the grid resolves."""
    cells = np.rint(places).astype(np.intp)[:, None]
    spread = values[..., None]
    if not is_even:
        cells = cells + np.arange(-_REACH, _REACH + 1)
        spread = spread * np.exp((cells - places[:, None]) ** 2 * (-0.5 / _VARIANCE))
    cells = cells % size + size * np.arange(len(values))[:, None, None]
    grid = np.bincount(cells.ravel(), spread.ravel(), size * len(values)).reshape(-1, size)
    if is_even:
        return np.fft.rfft(grid)
    angles = np.arange(size // 4) * (2 * np.pi / size)
    gain = np.sqrt(2 * np.pi * _VARIANCE) * np.exp(angles**2 * (-0.5 * _VARIANCE))
    return np.fft.rfft(grid)[:, : size // 4] / gain


def _fitted(wave: Any, once: Any, twice: Any, least: float) -> tuple[Any, Floats]:
    """The c of Re(c exp(iwt)) and the squares that it explains, from sums with exp(-iwt) of the
    data and the weights, and with exp(-2iwt) of the weights.
    """
    size, skew = 1 - (once.real**2 + once.imag**2), twice - once * once
    determinant = size**2 - (skew.real**2 + skew.imag**2)
    factor = np.where(determinant > least * size, 2 / determinant, 0) * (size > least)
    c = (size * factor) * wave - (skew * factor) * wave.conj()
    return c, c.real * wave.real + c.imag * wave.imag


def _highest(power: Floats, low: Floats, high: Floats) -> Floats:
    """Where the highest peaks are, between cells, with NaN after each curve's last."""
    if low.any() or (high < power.shape[1]).any():
        cells = np.arange(power.shape[1])
        power = np.where((cells > low[:, None] - 1) & (cells < high[:, None] + 1), power, 0)
    left, middle, right = power[:, :-2], power[:, 1:-1], power[:, 2:]
    is_high = middle > 0.93 * middle.max(axis=1, keepdims=True)
    curve, cell = np.nonzero(is_high & (middle >= left) & (middle > right))
    left, middle, right = left[curve, cell], middle[curve, cell], right[curve, cell]
    shift = 0.5 * (right - left) / (2 * middle - left - right)
    order = np.lexsort((-middle - 0.25 * (right - left) * shift, curve))
    rank = np.arange(len(curve)) - np.searchsorted(curve, curve)
    places = np.full((len(power), max(rank.max(initial=0) + 1, _KEPT_PEAKS)), np.nan)
    places[curve, rank] = (cell + 1 + shift)[order]
    return places[:, :_MOST_PEAKS]


def _ranked(times: Floats, excess: Floats, weights: Floats, frequencies: Floats) -> Floats:
    waves = np.full((*frequencies.shape, 5), np.nan)
    for j in np.flatnonzero(~np.isnan(frequencies).all(axis=0)):
        turn = np.exp(-2j * np.pi * (frequencies[:, j, None] * times % 1))
        once = np.sum(weights * turn, axis=1)
        twice = np.sum(weights * turn * turn, axis=1)
        c, power = _fitted(np.sum(excess * turn, axis=1), once, twice, 1e-12)
        parts = np.abs(c), frequencies[:, j], np.angle(1j * c), -np.real(c * once.conj()), power
        waves[:, j] = np.transpose(parts)
    order = np.argsort(-waves[..., 4], axis=1, kind="stable")[:, :_KEPT_PEAKS, None]
    waves = np.take_along_axis(waves, order, axis=1)
    return np.where(waves[..., 4:] >= 0.99 * waves[:, :1, 4:], waves[..., :4], np.nan)
