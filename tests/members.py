"""The oracle for many fits: each member equals the single fit of its rows."""

import warnings

import numpy as np
from numpy.testing import assert_allclose

import lsqcore as lsq

STATISTICS = "rss", "rmse", "residual_std", "r2", "r2_adj", "aic", "bic", "stderr"


def single_or_none(call):
    """The single fit, or None where the rows do not determine one."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", lsq.RankWarning)
        try:
            return call()
        except lsq.RankWarning:
            return None
        except ValueError as error:
            if "no usable rows" in str(error) or "do not determine" in str(error):
                return None
            raise


def assert_same_fit(fit, single, at=None, rtol=1e-11):
    assert (fit.nobs, fit.dof, fit.names) == (single.nobs, single.dof, single.names)
    errors = np.nan_to_num(single.stderr) if single.dof else np.abs(single.coef).max()
    assert (np.abs(fit.coef - single.coef) <= rtol * (np.abs(single.coef) + errors)).all()
    for name in STATISTICS if single.dof else ():
        atol = rtol if name in ("r2", "r2_adj", "aic", "bic") else 0
        assert_allclose(getattr(fit, name), getattr(single, name), rtol, atol, err_msg=name)
    if at is not None and single.dof:
        expected = single.interval(at)
        assert_allclose(fit.interval(at), expected, rtol, rtol * np.abs(expected).max())


def assert_members(fits, fit_alone, at=None, rtol=1e-11, only=None):
    """fit_alone(index) is the single fit. Checks the whole batch's statistics and `fits[index]`."""
    low = None if at is None else np.moveaxis(fits.interval(at)[0], fits._solution.axis, -1)
    for index in np.ndindex(fits.shape) if only is None else [(i,) for i in only]:
        index = index if len(index) > 1 else index[0]
        single, member = single_or_none(lambda: fit_alone(index)), fits[index]  # noqa: B023
        if single is None:
            assert fits.status[index] in (lsq.Status.TOO_FEW_ROWS, lsq.Status.RANK_DEFICIENT)
            assert np.isnan([*fits.coef[index], *fits.stderr[index], fits.r2[index]]).all()
            assert low is None or np.isnan([low[index], member(at)]).all()
            continue
        assert fits.status[index] == member.status == lsq.Status.OK
        assert_same_fit(member, single, at, rtol)
        assert_allclose(fits.stderr[index], member.stderr, 1e-13 + 1e-15 * member.cond)
        if low is not None and single.dof:
            expected = member.interval(at)[0]
            assert_allclose(low[index], expected, 1e-12, 1e-12 * np.abs(expected).max())
