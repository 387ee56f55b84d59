"""Compare linear and flexible models by cross-validated mean squared error and time.

    python examples/compare_models.py
    python examples/compare_models.py hour.csv cnt --drop casual registered --plot models.png

Without a file it uses scikit-learn's diabetes data. Needs scikit-learn, pandas and Matplotlib.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from lsqcore.estimators import (
    SVR,
    GradientBoostingRegressor,
    LassoCV,
    LinearRegression,
    MLPRegressor,
    RandomForestRegressor,
)

MOST_CATEGORIES = 30


def scaled(*steps):
    """Trees take gaps and any units. The other models need both seen to."""
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), *steps)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def models():
    network = MLPRegressor((64, 64), early_stopping=True, max_iter=1000, random_state=0)
    return {
        "linear": scaled(LinearRegression()),
        "polynomial": scaled(PolynomialFeatures(2, include_bias=False), LinearRegression()),
        "lasso": scaled(LassoCV()),
        "forest": RandomForestRegressor(random_state=0),
        "boosting": GradientBoostingRegressor(
            n_estimators=2000, max_depth=5, subsample=0.8, n_iter_no_change=10, random_state=0
        ),
        "SVR": scaled(SVR()),
        "MLP": scaled(network),
    }


def read_data(path, target, drop):
    """Text columns become indicators, or are left out if they have many different values."""
    table = pd.read_csv(path) if path else load_diabetes(as_frame=True).frame
    if unknown := [name for name in (target, *drop) if name not in table]:
        raise ValueError(f"no column {unknown[0]!r}; there are {', '.join(table.columns)}")
    if not pd.api.types.is_numeric_dtype(table[target]):
        raise ValueError(f"the target {target!r} is not numeric")
    table = table.dropna(subset=target)
    X = table.drop(columns=[target, *drop])
    for name in X.select_dtypes(exclude=["number", "bool"]):
        is_word = pd.to_numeric(X[name], errors="coerce").isna() & X[name].notna()
        if 0 < is_word.sum() < X[name].count() / 2:
            row = is_word.idxmax()
            raise ValueError(f"column {name!r} has {X[name][row]!r} among numbers, in row {row}")
        if X[name].nunique() > MOST_CATEGORIES:
            print(f"Leaving out the text column {name!r}: it has {X[name].nunique()} values.")
            X = X.drop(columns=name)
    return pd.get_dummies(X, drop_first=True).to_numpy(float), table[target].to_numpy(float)


def compare(X, y, n_folds):
    folds, rows = KFold(n_folds, shuffle=True, random_state=0), {}
    for name, model in models().items():
        result = cross_validate(
            model, X, y, cv=folds, scoring="neg_mean_squared_error", error_score="raise"
        )
        rows[name] = {
            "MSE": -result["test_score"].mean(),
            "spread": result["test_score"].std(ddof=1),
            "fit (s)": result["fit_time"].mean(),
            "predict (s)": result["score_time"].mean(),
        }
    return pd.DataFrame(rows).T.sort_values("MSE")


def plot(results, target):
    figure, (errors, times) = plt.subplots(1, 2, sharey=True, figsize=(9, 4), layout="constrained")
    errors.barh(results.index, results["MSE"], xerr=results["spread"])
    errors.set_xlabel(f"mean squared error of {target}, ± spread over folds", parse_math=False)
    errors.locator_params(axis="x", nbins=5)
    errors.invert_yaxis()
    times.plot(results["fit (s)"], results.index, "o")
    times.set(xscale="log", xlabel="seconds to fit one fold")
    times.grid(axis="y")
    return figure


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("csv", nargs="?")
    parser.add_argument("target", nargs="?", default="target", help="the column to predict")
    parser.add_argument("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to ignore")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--plot", metavar="FILE", help="save the plot instead of showing it")
    arguments = parser.parse_args()
    try:
        X, y = read_data(arguments.csv, arguments.target, arguments.drop)
        results = compare(X, y, arguments.folds)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{len(X)} rows, {X.shape[1]} features, {arguments.folds} shuffled folds")
    print(results.to_string(float_format="{:.4g}".format))
    figure = plot(results, arguments.target)
    if arguments.plot:
        figure.savefig(arguments.plot)
    else:
        plt.show()


if __name__ == "__main__":
    main()
