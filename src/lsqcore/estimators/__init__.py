"""scikit-learn estimators. They need scikit-learn, which the `sklearn` extra installs."""

from lsqcore.estimators.linear import (
    BasisFeatures,
    BayesianRidge,
    ElasticNet,
    GradientDescentRegressor,
    Lasso,
    LassoCV,
    LinearRegression,
    PolynomialRegression,
    Ridge,
    RidgeCV,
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
