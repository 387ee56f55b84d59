"""fit_iv"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np

from lsqcore._api.linear import layout_of
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.instruments import Instruments, read_endogenous
from lsqcore._inputs.labels import group_rows
from lsqcore._inputs.lazy import is_lazy
from lsqcore._layouts.groups import GroupFits, Groups
from lsqcore._layouts.layout import run
from lsqcore._methods.options import TwoStageOptions, read_options, takes
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Flags

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


@takes(TwoStageOptions)
def fit_iv(
    X: Data,
    y: Data,
    *,
    endogenous: str | int | Sequence[str | int],
    instruments: Data,
    intercept: bool = True,
    basis: "Basis | None" = None,
    groups: Data = None,
    **options: Unpack[TwoStageOptions],
) -> Fit:
    """Two-stage least squares, for columns of `X` that are correlated with the noise.

    Args:
        X: All the columns of the model, as for `fit`.
        y: One value for each row, or several series with their samples first.
        endogenous: The names or positions of those columns of `X`.
        instruments: Columns that move those, and not the noise. The rest of `X` joins them.
        intercept: Whether to fit a constant term.
        basis: Functions of `X`. Every term of an endogenous column needs an instrument.
        groups: Labels, for one fit of each as in `fit_groups`.

    Returns:
        The `Fit`, which adds `first_stage_f`: for each endogenous term, the F statistic of the
        instruments in its first stage, with the fit's own `cov`.

    Raises:
        ValueError: As for `fit`; for too few instruments; and for a robust `loss`, a
            `family`, `sigma_x` or `noise_cov`.

    Examples:
        >>> fit = lsq.fit_iv([0, 2, 1, 5], [2, 5, 5, 12], endogenous=0, instruments=[0, 0, 1, 1])
        >>> fit.coef.round(9).tolist(), fit.first_stage_f.round(9).tolist()
        ([1.0, 2.5], [0.8])
    """
    rows, method = read_options("fit_iv", options)
    if method.loss != Loss.SQUARED:
        raise ValueError(
            "two stages take no robust loss or family, since only the squared loss splits into them"
        )
    if method.measurement is not None:
        raise ValueError(
            "two stages take neither sigma_x, since instruments already allow for errors in x, nor "
            "noise_cov, which would mix each row's noise with other rows' instruments. For "
            "correlated noise, use cov='hac' or cov='cluster'"
        )
    chosen = Instruments(instruments, bool(intercept) or rows.absorbs)
    method = method._replace(instruments=chosen)
    if groups is None and is_lazy(X, y, instruments, rows.weights, rows.sigma):
        from lsqcore._layouts.lazy.calls import instrumented_layout

        blocks = instrumented_layout(X, y, instruments, rows, chosen.has_intercept, basis)
        chosen.endogenous = endogenous_terms(endogenous, blocks.model)
        return run(blocks, method, Fit)
    rows = chosen.among(rows)
    rows.check_indexes(("X", X), ("y", y), ("groups", groups))
    data, model = matrix_problem(X, y, rows, intercept, basis, as_columns=True)
    chosen.endogenous = endogenous_terms(endogenous, model)
    if groups is None:
        return run(layout_of(data, model), method, Fit)
    if data.batch:
        raise ValueError("with groups=, y must have one value for each row")
    grouping = group_rows(groups, data.table.n_rows, rows.missing)
    return run(Groups(data.table, model, grouping), method, GroupFits)


def endogenous_terms(endogenous: object, model: LinearModel) -> Flags:
    flags = np.zeros(model.terms.n_terms, bool)
    for variable in read_endogenous(endogenous, model.schema):
        flags[model.terms_of(variable)] = True
    if not np.count_nonzero(flags):
        raise ValueError("the model has no term of the columns that endogenous names")
    return flags
