"""A global fit of many decays

A reaction is followed at 60 wavelengths. Each trace has its own amplitude and offset, but there is
only one rate. `shared` fits all the traces together, which determines the rate much better than
any one of them can.
"""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq


def decay(t, amplitude, rate, offset):
    return amplitude * np.exp(-rate * t) + offset


rng = np.random.default_rng(2)
t, wavelength = np.linspace(0, 8, 80), np.linspace(400, 700, 60)
amplitudes = 0.1 + np.exp(-(((wavelength - 520) / 60) ** 2))
traces = decay(t[:, None], amplitudes, 0.7, 0.05) + rng.normal(0, 0.04, (80, 60))

alone = lsq.fit_curve(decay, t, traces[:, 24])
together = lsq.fit_curve(decay, t, traces, shared=["rate"])
print(f"The strongest trace gives a rate of {alone.coef[1]:.3f} +/- {alone.stderr[1]:.3f}.")
print(f"All of them give {together.coef[0, 1]:.3f} +/- {together.stderr[0, 1]:.3f}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
together[10:25:7].plot(t, traces[:, 10:25:7], ax=left)
left.set(xlabel="time (s)", ylabel="absorbance")
right.errorbar(wavelength, together.coef[:, 0], together.stderr[:, 0], fmt=".")
right.set(xlabel="wavelength (nm)", ylabel="amplitude")
plt.show()
