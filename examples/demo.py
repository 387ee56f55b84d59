"""Fits the Mauna Loa CO2 record and flattens an elevation grid.

The CO2 record (Keeling and Whorf, Scripps Institution of Oceanography) ships with statsmodels,
and the Jacksboro fault elevations (US Geological Survey) with Matplotlib.

Usage: python demo.py [folder for the plots]
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import cbook
from numpy.polynomial.polynomial import polyvander2d
from statsmodels.datasets import co2

import lsqcore as lsq


def race(ours: Callable[[], object], numpy: Callable[[], object]) -> None:
    fast, slow = (min(timeit.repeat(call, number=1, repeat=20)) for call in (ours, numpy))
    print(f"lsqcore {fast * 1e3:.3f} ms, NumPy {slow * 1e3:.3f} ms: {slow / fast:.1f} times\n")


def carbon_dioxide(folder: Path) -> None:
    """Weekly readings, with dates for x and NaN in the gaps."""
    record = co2.load_pandas().data.rename_axis("date").reset_index()
    trend = lsq.polyfit(record["date"], record["co2"], 2, missing="drop")
    print(trend.summary())
    day = np.datetime64("2002-01-01")
    low, high = trend.interval(day, kind="prediction")
    print(f"On {day}: {trend(day):.1f} ppm ({low:.1f} to {high:.1f})")
    trend.plot(record["date"], record["co2"]).figure.savefig(folder / "co2.png", dpi=110)

    known = record.dropna()
    seconds = known["date"].to_numpy().astype("datetime64[s]").astype(float)
    ppm = known["co2"].to_numpy()
    race(lambda: lsq.polyfit(seconds, ppm, 2), lambda: np.polyfit(seconds, ppm, 2))


def elevation(folder: Path) -> None:
    """An int16 image, less its broad trend."""
    metres = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"]
    rows, columns = (np.arange(length) for length in metres.shape)
    surface = lsq.polyfit2d(columns, rows, metres, (3, 3))
    print(surface.summary())
    flat = surface.residuals(columns, rows, metres)
    print(f"Flattening takes the spread from {metres.std():.0f} m to {flat.std():.0f} m")
    axes = surface.plot(columns, rows, metres)
    axes[0].figure.savefig(folder / "elevation.png", dpi=110)

    x, y = np.meshgrid(np.linspace(-1, 1, len(columns)), np.linspace(-1, 1, len(rows)))
    race(
        lambda: lsq.polyfit2d(columns, rows, metres, (3, 3)),
        lambda: np.linalg.lstsq(polyvander2d(x.ravel(), y.ravel(), (3, 3)), metres.ravel()),
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    lsq.show_config()
    print()
    carbon_dioxide(folder)
    elevation(folder)
    print(f"Saved co2.png and elevation.png in {folder}")
