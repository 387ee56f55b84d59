"""A Kalman filter in Numba

A filter solves one small positive definite system at each step, too small to be worth a call from
Python. `lsqcore.numba_api` runs inside compiled code, and with `out=` the solve allocates nothing.
This filter follows a position and a velocity in the plane from noisy positions.
"""

import matplotlib.pyplot as plt
import numba
import numpy as np

from lsqcore.numba_api import solve_definite


@numba.njit
def follow(readings, motion, drift, noise):
    state, cov = np.zeros(4), 100 * np.eye(4)
    gain, track = np.empty((2, 4)), np.empty_like(readings)
    for k in range(len(readings)):
        state, cov = motion @ state, motion @ cov @ motion.T + drift
        solve_definite(cov[:2, :2] + noise, cov[:2], out=gain)
        state, cov = state + (readings[k] - state[:2]) @ gain, cov - gain.T @ cov[:2]
        track[k] = state[:2]
    return track


rng = np.random.default_rng(7)
path = rng.normal(0, 0.05, (120, 2)).cumsum(axis=0).cumsum(axis=0)
readings = path + rng.normal(0, 2, path.shape)

motion = np.eye(4) + np.eye(4, k=2)
track = follow(readings, motion, np.diag([0, 0, 0.05**2, 0.05**2]), 2.0**2 * np.eye(2))
print(f"Readings are off by {np.std(readings - path):.1f}.")
print(f"The filtered track is off by {np.std(track - path):.1f}.")

figure, ax = plt.subplots(figsize=(6.4, 3), layout="constrained")
ax.plot(*readings.T, ".", color="lightgrey", label="readings")
ax.plot(*track.T, label="filtered")
ax.plot(*path.T, ":", color="black", label="true")
ax.legend()
plt.show()
