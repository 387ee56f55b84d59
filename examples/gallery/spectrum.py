"""A spectrum with overlapping peaks

Three Gaussian peaks stand on a sloping baseline. `models.peaks` builds their sum and finds its own
starting values. The area of a peak depends on its height and its width, whose errors are
correlated, and `derive` allows for that.
"""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq
from lsqcore.models import gaussian, peaks

wavelength = np.linspace(500, 600, 400)  # nm
signal = 2 + 0.01 * (wavelength - 500) + np.random.default_rng(1).normal(0, 0.15, 400)
for height, center, width in (6, 530, 3), (4, 539, 4), (3, 572, 6):
    signal += gaussian(wavelength, height, center, width)

fit = lsq.fit_curve(peaks(gaussian, 3, baseline=1), wavelength, signal)
print("Centers:", [round(fit.params[f"center_{k}"], 1) for k in (1, 2, 3)])

area, error = fit.derive(lambda amplitude_2, sigma_2: amplitude_2 * sigma_2 * np.sqrt(2 * np.pi))
print(f"The second peak's area is {area:.1f} +/- {error:.1f}.")

top, bottom = fit.plot(wavelength, signal, residuals=True)
top.set_ylabel("signal")
bottom.set_xlabel("wavelength (nm)")
plt.show()
