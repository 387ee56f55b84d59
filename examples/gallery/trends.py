"""Robust trends of an xarray cube

A satellite has measured greenness for 30 years. Clouds leave gaps, and those that nobody flagged
leave readings that are far too low. One call fits a line to each pixel, and Tukey's loss ignores
the bad readings. `to_xarray` puts the results back on the cube's coordinates.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import lsqcore as lsq

rng = np.random.default_rng(3)
year, lat, lon = np.arange(1995, 2025), np.linspace(40, 50, 60), np.linspace(0, 15, 80)
truth = 0.004 * np.outer(np.cos(lat / 2), np.sin(lon / 3))
values = 0.6 + np.multiply.outer(year - 2010, truth) + rng.normal(0, 0.015, (30, 60, 80))
values[rng.random(values.shape) < 0.1] -= 0.4
values[rng.random(values.shape) < 0.15] = np.nan
cube = xr.DataArray(values, {"year": year, "lat": lat, "lon": lon})

figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for loss, ax in zip(["squared", "tukey"], axes, strict=True):
    trend = lsq.polyfit(cube["year"], cube, 1, loss=loss, missing="drop")
    slope = trend.to_xarray()["coef"].sel(term="year")
    print(f"With the {loss} loss, a typical slope is off by {abs(slope - truth).median():.4f}.")
    slope.plot(ax=ax, vmin=-0.006, vmax=0.006, cmap="BrBG", cbar_kwargs={"label": "per year"})
    ax.set_title(f'loss="{loss}"')
plt.show()
