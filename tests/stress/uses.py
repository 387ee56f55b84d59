"""Everything that can be asked of a Fit. Each gives an answer, or an error that says why not."""

import copy
import json
import pickle

import numpy as np
from stress.trial import assert_near

import lsqcore as lsq


def read_attributes(trial, fit):
    for name in dir(fit):
        if not name.startswith("_") and trial.chance(0.5):
            value = trial.attempt(getattr, fit, name, None)
            if name in ("pvalues", "f_pvalue") and isinstance(value, np.ndarray | float):
                assert not np.any((value < 0) | (value > 1)), name
            if name in ("stderr", "rss", "rmse") and isinstance(value, np.ndarray | float):
                assert not np.any(value < 0), name


def survives_pickling(fit):
    for other in pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit):
        for name in "coef", "stderr", "r2":
            if hasattr(fit, name):
                assert_near(getattr(other, name), getattr(fit, name), 0, name)


def use(trial, fit, points=(), y=None, **by_row):
    """`by_row` is what the methods need beside the data, such as labels or an offset."""
    level, name = trial.pick(0.95, 0.5, 1 - 1e-12), trial.pick(*fit.names, *fit.names[-1:] or "x")
    ones, data = np.ones(len(fit.names)), (*points, y)
    without_labels = {key: value for key, value in by_row.items() if key != "absorb"}
    uses = [
        lambda: (repr(fit), fit._repr_html_()),
        lambda: getattr(fit.summary(level), trial.pick("to_latex", "to_markdown", "__str__"))(),
        lambda: json.dumps(fit.to_dict(level), allow_nan=False),
        lambda: fit.to_frame(level),
        lambda: fit.to_xarray(level),
        lambda: fit.conf_int(level),
        lambda: fit.test(trial.pick(ones, name, {name: 2}, np.diag(ones)), d=trial.pick(0, 1)),
        lambda: fit.derive(lambda every: np.tanh(every[name])),
        lambda: str(lsq.compare(fit, fit)),
        lambda: survives_pickling(fit),
    ]
    if fit.shape and all(fit.shape):
        index = trial.pick(0, -1, slice(None, None, -2), slice(0), [0, 0], (..., 0))
        uses.append(lambda: read_attributes(trial, fit[index]))
        uses.append(lambda: str(fit[index].summary()))
    if points:
        kind = trial.pick("confidence", "prediction")
        uses += [
            lambda: fit(*points, **by_row),
            lambda: fit.residuals(*data, **by_row),
            lambda: fit.score(*data, missing="drop", **by_row),
            lambda: fit.interval(*points, kind=kind, level=level, **without_labels),
            lambda: fit.diagnostics(*data, **by_row),
            lambda: fit.derivative(trial.pick(0.5, [0.1, np.nan], []), trial.between(1, 3)),
            lambda: fit.integral(0.1, trial.pick(1, 0.1, [-1, 2])),
            lambda: fit.inverse(trial.pick(0.5, [0, 1]), sigma=trial.pick(None, 0.1)),
            lambda: fit.inverse(0.5, within=trial.pick((0, 1), (-9, 9), (1, 0))),
            lambda: fit.profile(points[0], y),
        ]
    read_attributes(trial, fit)
    for _ in range(4):
        trial.ask(trial.pick(*uses))
    if points and trial.chance(0.01):
        from matplotlib import pyplot

        trial.ask(lambda: getattr(fit, trial.pick("plot", "plot_residuals"))(*data, **by_row))
        plot = getattr(type(fit), trial.pick("plot_history", "plot_degrees"), lsq.Fit.plot_history)
        trial.ask(lambda: plot(fit, ax=pyplot.gca()))
        pyplot.close("all")
