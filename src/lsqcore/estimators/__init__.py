"""scikit-learn estimators. They need scikit-learn, which the `sklearn` extra installs."""

from lsqcore.estimators.flexible import (
    SVR,
    GradientBoostingRegressor,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    RandomForestRegressor,
)
from lsqcore.estimators.linear import (
    BasisFeatures,
    BayesianRidge,
    ElasticNet,
    ElasticNetCV,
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
    "SVR",
    "BasisFeatures",
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GradientBoostingRegressor",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "PolynomialRegression",
    "RandomForestRegressor",
    "Ridge",
    "RidgeCV",
    "RobustRegressor",
]
