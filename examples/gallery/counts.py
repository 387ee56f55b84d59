"""A model of counts

The RAND Health Insurance Experiment, which statsmodels ships, counted the visits that 20,190 people
made to a doctor in a year. A Poisson regression makes each column multiply the expected count.
These counts vary more than Poisson's law allows, so the errors are the robust ones of `cov="hc1"`.
"""

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import randhie

import lsqcore as lsq

people = randhie.load_pandas().data
meanings = {
    "lncoins": "log of the share paid",
    "idp": "has a deductible",
    "physlm": "physically limited",
    "disea": "chronic diseases",
    "hlthp": "in poor health",
}
X = people[list(meanings)].rename(columns=meanings)

fit = lsq.fit(X, people["mdvis"], family="poisson", cov="hc1")
print(fit.summary())

ratio, (low, high) = np.exp(fit.coef[1:]), np.exp(fit.conf_int()[1:]).T
figure, ax = plt.subplots(figsize=(6.4, 2.5), layout="constrained")
ax.errorbar(ratio, fit.names[1:], xerr=[ratio - low, high - ratio], fmt="o")
ax.axvline(1, color="grey")
ax.set_xlabel("factor on the expected visits, with its 95% interval")
plt.show()
