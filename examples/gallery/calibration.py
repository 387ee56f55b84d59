"""A calibration with errors in both axes

Eight standards of known concentration are read by an instrument. The concentrations are uncertain
as well as the readings, so the line is an orthogonal distance regression. A reduced chi-square near
1 says that the stated errors explain the scatter. `inverse` then turns a new reading into a
concentration, with an error that includes the line's own.
"""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

concentration = np.array([0.52, 1.01, 1.94, 3.05, 4.12, 5.88, 8.15, 9.83])  # mg/L
reading = np.array([0.29, 0.47, 0.93, 1.31, 1.69, 2.61, 3.37, 4.31])  # V
d_concentration, d_reading = 0.035 * concentration, 0.03

line = lsq.fit(concentration, reading, sigma=d_reading, sigma_x=d_concentration)
print(line.summary())

unknown, error = line.inverse(2.0, sigma=d_reading)
print(f"A reading of 2 V means {unknown:.2f} +/- {error:.2f} mg/L.")

top, bottom = line.plot(
    concentration, reading, sigma=d_reading, sigma_x=d_concentration, residuals=True
)
top.set_ylabel("reading (V)")
bottom.set_xlabel("concentration (mg/L)")
plt.show()
