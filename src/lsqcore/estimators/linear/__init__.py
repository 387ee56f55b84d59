"""Adapters from scikit-learn's conventions to the fitting functions."""

from lsqcore.estimators.linear._bayes import BayesianRidge
from lsqcore.estimators.linear._features import BasisFeatures
from lsqcore.estimators.linear._nets import ElasticNet, ElasticNetCV, Lasso, LassoCV
from lsqcore.estimators.linear._plain import (
    GradientDescentRegressor,
    LinearRegression,
    PolynomialRegression,
    RobustRegressor,
)
from lsqcore.estimators.linear._ridges import Ridge, RidgeCV

__all__ = [
    "BasisFeatures",
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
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
