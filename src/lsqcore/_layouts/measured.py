"""The accelerator for errors in x and for correlated noise on many members."""

import numpy as np

from lsqcore._core.batch.measured import refit_correlated, refit_orthogonal
from lsqcore._core.batch.members import Members
from lsqcore._design.models import LinearModel
from lsqcore._inputs.errors import InputErrors, KnownErrors, NoiseMatrix
from lsqcore._methods.orthogonal import require_sigma
from lsqcore._results.solution import Solution
from lsqcore._types import Flags


def refit_members(
    members: Members, model: LinearModel, errors: KnownErrors, plain: Solution
) -> tuple[Solution | None, Flags]:
    """As `accelerate`. It declines long members, and any that the single fit may refuse."""
    if isinstance(errors, NoiseMatrix):
        return _correlated(members, model, errors, plain)
    require_sigma(members.table)
    if isinstance(errors, InputErrors) and errors.columns and _is_plane(model):
        return _orthogonal(members, model, errors, plain)
    return None, np.ones(members.count, bool)


def _is_plane(model: LinearModel) -> bool:
    """Whether the terms are the user's inputs, after any constant."""
    if not getattr(model, "reads_in_place", True):
        return False
    if (powers := model.terms.powers) is None:
        return True
    p, m = powers.shape
    return p - m == model.has_intercept and np.array_equal(powers, np.eye(p, m, m - p))


def _orthogonal(
    members: Members, model: LinearModel, errors: InputErrors, plain: Solution
) -> tuple[Solution, Flags]:
    inexact = np.array([model.schema.owners.index(name) for name in errors.columns], np.intp)
    sigma_x = np.array(list(errors.columns.values()))
    coef, beta, root, sums, n_steps = refit_orthogonal(
        members, model.terms, plain, inexact, sigma_x
    )
    found = plain.changed(coef=coef, beta=beta, root=root, rss=sums[:, 0])
    return found.adding(n_iter=n_steps, converged=n_steps > 0), n_steps == 0


def _correlated(
    members: Members, model: LinearModel, errors: NoiseMatrix, plain: Solution
) -> tuple[Solution, Flags]:
    matrix = errors.matrix
    is_dense = isinstance(matrix, np.ndarray)
    values = np.ascontiguousarray(matrix if is_dense else matrix.data, float).ravel()
    rows = () if is_dense else (np.asarray(at, np.intp) for at in (matrix.indptr, matrix.indices))
    coef, beta, root, sums, n_steps = refit_correlated(
        members, model.terms, plain, errors.places, errors.roots, matrix.shape[-1], values, *rows
    )
    rss, tss, log_determinant = sums.T
    log_weight_sum = plain.log_weight_sum - log_determinant
    found = plain.changed(
        coef=coef, beta=beta, root=root, rss=rss, tss=tss, log_weight_sum=log_weight_sum
    )
    return found, n_steps == 0
