"""A panel with fixed effects and clustered errors

Grunfeld's data (1958), which statsmodels ships, has the investment of 11 firms over 20 years.
`absorb` gives each firm and each year its own level. One firm's years are not independent of each
other, so the errors are clustered by firm. That more than doubles one of them.
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import grunfeld

import lsqcore as lsq

firms = grunfeld.load_pandas().data
X, y, effects = firms[["value", "capital"]], firms["invest"], firms[["firm", "year"]]

classic = lsq.fit(X, y, absorb=effects)
clustered = lsq.fit(X, y, absorb=effects, cov="cluster", clusters=firms["firm"])
print(clustered.summary())
print("The classic errors are", classic.stderr.round(4))

by_firm = clustered.effects["firm"]
names = sorted(by_firm, key=by_firm.get)
figure, ax = plt.subplots(figsize=(6.4, 3), layout="constrained")
ax.barh(names, [by_firm[name] for name in names])
ax.set_xlabel("the firm's effect on investment (millions of dollars)")
plt.show()
