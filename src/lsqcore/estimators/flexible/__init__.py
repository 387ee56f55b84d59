"""Models beyond the linear ones. The fitting core never imports this package."""

from lsqcore.estimators.flexible._logistic.estimator import LogisticRegression
from lsqcore.estimators.flexible._neural.estimators import MLPClassifier, MLPRegressor
from lsqcore.estimators.flexible._support.svr import SVR
from lsqcore.estimators.flexible._trees.boosting import GradientBoostingRegressor
from lsqcore.estimators.flexible._trees.forest import RandomForestRegressor

__all__ = [
    "SVR",
    "GradientBoostingRegressor",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "RandomForestRegressor",
]

# Pickles then name the public module, and keep opening when these files move.
for _name in __all__:
    globals()[_name].__module__ = "lsqcore.estimators"
