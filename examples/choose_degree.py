"""Underfitting, overfitting, and the degree that leave-one-out error picks between them."""

import numpy as np
from matplotlib import pyplot

import lsqcore as lsq

rng = np.random.default_rng(3)
x = np.linspace(0, 1, 30)
y = np.sin(2 * np.pi * x) + rng.normal(scale=0.25, size=x.size)

best = lsq.polyfit(x, y, "auto", max_degree=15)
print(f"degree {best.degree}: validation error {best.validation_error[best.degree]:.3f}")

figure, axes = pyplot.subplots(2, 2, figsize=(10, 7), layout="constrained")
for ax, fit in zip(axes.flat, [lsq.polyfit(x, y, 1), best, lsq.polyfit(x, y, 15)], strict=False):
    fit.plot(x, y, ax=ax)
best.plot_degrees(ax=axes[1, 1])
figure.savefig("choose_degree.png")
print("wrote choose_degree.png")
