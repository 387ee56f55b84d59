"""Unmixing the pixels of an image

Each pixel's spectrum is a mixture of the spectra of three materials. The shares cannot be negative,
which `bounds` says, and they sum to one, which `constraints` says.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import lsqcore as lsq

rng = np.random.default_rng(4)
band = np.linspace(400, 1000, 50)  # nm
pure = {
    "water": 0.1 * np.exp(-(band - 400) / 200),
    "soil": 0.1 + (band - 400) / 2000,
    "leaves": 0.05 + 0.45 / (1 + np.exp((715 - band) / 15)),
}
spectra = np.column_stack(list(pure.values()))
truth = softmax(80 * gaussian_filter(rng.normal(size=(120, 120, 3)), (8, 8, 0)), axis=-1)
image = truth @ spectra.T + rng.normal(0, 0.02, (120, 120, 50))

fit = lsq.fit(spectra, image, axis=-1, intercept=False, bounds=(0, 1), constraints=(np.ones(3), 1))
shares = fit.coef  # (120, 120, 3)
print(f"Shares run from {shares.min():.1f} to {shares.max():.1f}.")
print(f"On average, a share is off by {abs(shares - truth).mean():.3f}.")

figure, axes = plt.subplots(1, 3, figsize=(8, 2.7), layout="constrained")
for k, name in enumerate(pure):
    picture = axes[k].imshow(shares[..., k], vmin=0, vmax=1)
    axes[k].set(title=name, xticks=[], yticks=[])
figure.colorbar(picture, ax=axes, label="share")
plt.show()
