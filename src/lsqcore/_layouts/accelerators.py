"""Kernels that take all the members of a layout through one part of a method. Any may decline."""

import numpy as np

from lsqcore._core.batch.evaluation import user_roots
from lsqcore._core.batch.members import Members
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC
from lsqcore._methods.method import Method
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import LEAST_SQUARES, Constrained
from lsqcore._types import Flags, Floats


def accelerate(
    members: Members, model: LinearModel, method: Method, plain: Solution, weights: Floats | None
) -> tuple[Solution | None, Flags]:
    """From the plain fits, in one row, to the method's; and which members are still to be fitted.

    A robust loss writes into `weights`, which is laid out as the layout's `new_weights` says.
    """
    found = None
    if method.instruments is None and plain.undetermined is None and type(plain.root) is np.ndarray:
        found = _choose(members, model, method, plain, weights)
    return found or (None, np.ones(members.count, bool))


def _choose(
    members: Members, model: LinearModel, method: Method, plain: Solution, weights: Floats | None
) -> tuple[Solution | None, Flags] | None:
    is_squared, is_free = method.loss == Loss.SQUARED, method.solver == LEAST_SQUARES
    is_classic, absorbed = method.covariance == CLASSIC, method.absorbed
    if method.measurement is not None:
        if not (is_squared and is_free and is_classic and absorbed is None):
            return None
        from lsqcore._layouts.measured import refit_members

        return refit_members(members, model, method.measurement.errors, plain)
    if absorbed is not None:
        if not (is_squared and is_free and len(absorbed.factors) == 1):
            return None
        from lsqcore._layouts.within import absorb_members

        return absorb_members(members, model, absorbed.factors[0], method.covariance, plain)
    if not is_squared:
        if not (is_free and is_classic):
            return None
        from lsqcore._layouts.reweighted import reweight_members

        return reweight_members(members, model, method, plain, weights)
    if isinstance(method.solver, Constrained):
        found, declined = _constrain(method.solver, model, plain)
    elif is_free:
        found, declined = plain, np.zeros(members.count, bool)
    else:
        return None
    if is_classic:
        return found, declined
    from lsqcore._inference.members import with_sandwiches

    filled, doubtful = with_sandwiches(members, model, found, method.covariance)
    return filled, declined | doubtful


def _constrain(solver: Constrained, model: LinearModel, plain: Solution) -> tuple[Solution, Flags]:
    from lsqcore._solve.constrained import constrain_members

    to_powers = None
    if model.terms.powers is not None:
        to_powers = user_roots(model.terms, plain.changed(root=np.eye(len(model.names))))
        to_powers[plain.status != 0] = np.eye(len(model.names))
    return constrain_members(solver.limits(model), model, plain, to_powers)
