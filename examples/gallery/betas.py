"""Rolling betas for many stocks

A long table has a row for each stock on each day. A stock's beta is the slope of its return against
the market's. With `groups` and `times`, each row gets the fit of its own stock over the last 180
days, and the results are in the order of the table's rows.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsqcore as lsq

rng = np.random.default_rng(5)
days = pd.bdate_range("2020-01-01", periods=1000)
table = pd.DataFrame({"day": days.repeat(200), "stock": np.tile(np.arange(200), 1000)})
table["market"] = rng.normal(0, 0.01, 1000).repeat(200)
table["truth"] = 1 + 0.5 * np.sin(np.arange(1000).repeat(200) / 250 + 2 * table["stock"])
table["return"] = table["truth"] * table["market"] + rng.normal(0, 0.008, len(table))

half_a_year = pd.Timedelta(days=180)
fits = lsq.fit_rolling(
    table["market"], table["return"], half_a_year, groups=table["stock"], times=table["day"],
    min_rows=60,
)  # fmt: skip
table["beta"], table["error"] = fits.coef[:, 1], fits.stderr[:, 1]
print(f"{table['beta'].count()} betas, with a typical error of {table['error'].median():.2f}")

figure, ax = plt.subplots(figsize=(8, 3), layout="constrained")
for stock, rows in table[table["stock"] < 3].groupby("stock"):
    ax.plot(rows["day"], rows["beta"], label=f"stock {stock}")
    low, high = rows["beta"] - 2 * rows["error"], rows["beta"] + 2 * rows["error"]
    ax.fill_between(rows["day"], low, high, alpha=0.2)
ax.set_ylabel("beta")
ax.legend()
plt.show()
