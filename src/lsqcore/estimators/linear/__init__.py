"""Adapters from scikit-learn's conventions to the fitting functions."""

from lsqcore.estimators.linear._features import BasisFeatures
from lsqcore.estimators.linear._penalised import (
    BayesianRidge,
    ElasticNet,
    Lasso,
    LassoCV,
    Ridge,
    RidgeCV,
)
from lsqcore.estimators.linear._plain import (
    GradientDescentRegressor,
    LinearRegression,
    PolynomialRegression,
    RobustRegressor,
)

__all__ = [
    "BasisFeatures",
    "BayesianRidge",
    "ElasticNet",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "RobustRegressor",
]

# Pickles then name the public module, and outlive any move of the code.
for _name in __all__:
    globals()[_name].__module__ = "lsqcore.estimators"
