"""Total least squares: a plane whose points all have the same errors needs no steps."""

from collections.abc import Mapping

import numpy as np

from lsqcore._core.runtime import lapack
from lsqcore._design.models import Columns, LinearModel
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import inverse_of, triangle_by_reflections
from lsqcore._types import Floats

#: Below this a plane is nearly upright, or another fits nearly as well.
_DOUBTFUL = 1e-3


def fit_plane(
    model: LinearModel, ordinary: Solution, sigma_x: Mapping[str, Floats]
) -> Solution | None:
    """The orthogonal fit, from the ordinary one. None leaves it to the steps.

    With F the triangle of [terms | y] and e the errors of those columns, v = (-beta, 1) minimises
    |F v| / |e v|. So F v is the first right singular vector of e inv(F).
    """
    is_even = ordinary.common_noise and not any(own.strides[0] for own in sigma_x.values())
    if not (is_even and type(model) is Columns and type(root := ordinary.root) is np.ndarray):
        return None
    if root.shape != (p := len(ordinary.beta), p):
        return None
    errors, misfit = np.zeros(p), ordinary.rss**0.5  # in units of the error of y
    for name, own in sigma_x.items():
        j = model.schema.owners.index(name)
        errors[j + model.intercept] = own.item(0) * ordinary.scales[j]
    errors /= ordinary.common_noise * ordinary.target_scale
    inverse = np.zeros((p + 1, p + 1))
    inverse[:p, :p], inverse[:p, p] = errors[:, None] * root * misfit, -errors * ordinary.beta
    inverse[p, p] = 1
    if not np.vdot(inverse, inverse) < 1e24:
        return None
    _, sizes, directions = lapack.svd(inverse)
    if abs(directions[0, p]) < _DOUBTFUL or sizes[1] > (1 - _DOUBTFUL) * sizes[0]:
        return None
    # The new residuals, along the orthonormal terms and along the ordinary residuals.
    residuals = directions[0] * (misfit / directions[0, p])
    step = -root.dot(residuals[:p])
    beta = ordinary.beta + step
    variance = 1 + (slopes := errors * beta).dot(slopes)
    at_feet = np.eye(p + 1, p) + residuals[:, None] * (errors * slopes / variance).dot(root)
    matrix, exponents = model.user_root(ordinary.changed(root=step[:, None]))
    coef = ordinary.coef + np.ldexp(matrix[:, 0] / ordinary.target_scale, exponents)
    if not np.isfinite(coef).all():
        return None
    return ordinary.changed(
        coef=coef,
        beta=beta,
        root=root.dot(inverse_of(triangle_by_reflections(at_feet))) * variance**0.5,
        rss=float(residuals.dot(residuals) / variance),
    )
