"""Parquet files larger than memory

An `Accumulator` takes a table one batch at a time, and keeps only a small summary of it. So memory
does not grow with the rows, and the same loop would serve for a billion. The fit is the one that
all the rows together would give, errors included.
"""

import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import lsqcore as lsq

rng = np.random.default_rng(6)
total, so_far = lsq.Accumulator(), []

with tempfile.TemporaryDirectory() as folder:
    for month in range(12):  # make up a year of taxi trips
        km, minutes = rng.gamma(2, 2.5, 100_000), rng.gamma(3, 5, 100_000)
        fare = 3 + 1.6 * km + 0.35 * minutes + rng.normal(0, 2, 100_000)
        trips = pa.table({"km": km, "minutes": minutes, "fare": fare})
        pq.write_table(trips, f"{folder}/{month:02}.parquet")

    for batch in ds.dataset(folder).to_batches(batch_size=20_000):
        total.update(batch.select(["km", "minutes"]), batch["fare"])
        so_far.append(total.fit())

print(total.fit().summary())

rows = [fit.nobs for fit in so_far]
figure, ax = plt.subplots(figsize=(6.4, 3), layout="constrained")
ax.plot(rows, [fit.params["km"] for fit in so_far])
ax.fill_between(rows, *np.transpose([fit.conf_int()[1] for fit in so_far]), alpha=0.2)
ax.set(xlabel="rows read", ylabel="fare per km, with its 95% interval")
plt.show()
