"""House price against floor area, from a CSV file: solved exactly, then by gradient descent.

Usage: python examples/house_prices.py [FILE.csv]

The file needs the columns `area` and `price`. Without one, made-up sales stand in.
"""

import io
import sys

import pandas as pd
from matplotlib import pyplot

import lsqcore as lsq

MADE_UP = """area,price
48,171000
55,204000
63,208000
71,252000
78,249000
86,297000
95,301000
104,352000
118,369000
131,431000
149,458000
172,549000
"""

houses = pd.read_csv(sys.argv[1] if len(sys.argv) > 1 else io.StringIO(MADE_UP))
area, price = houses["area"], houses["price"]

exact = lsq.fit(area, price)
descent = lsq.gradient_descent(area, price, method="plain", learning_rate=0.1)

print(exact.summary())
print(f"\nleast squares     price = {exact.coef[0]:,.2f} + {exact.coef[1]:,.2f} × area")
print(f"gradient descent  price = {descent.coef[0]:,.2f} + {descent.coef[1]:,.2f} × area")
print(f"The descent took {descent.n_iter} steps.")

_, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
exact.plot(area, price, ax=left)
descent.plot_history(ax=right)
pyplot.show()
