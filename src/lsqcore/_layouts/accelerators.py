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
    every = np.ones(members.count, bool)
    if (
        method.instruments is not None
        or plain.undetermined is not None
        or not isinstance(plain.root, np.ndarray)
    ):
        return None, every
    if method.measurement is not None:
        if not method._replace(measurement=None).is_plain:
            return None, every
        from lsqcore._layouts.measured import refit_members

        return refit_members(members, model, method.measurement.errors, plain)
    if method.absorbed is not None:
        factor, *others = method.absorbed.factors
        if others or method.loss != Loss.SQUARED or method.solver != LEAST_SQUARES:
            return None, every
        from lsqcore._layouts.within import absorb_members

        return absorb_members(members, model, factor, method.covariance, plain)
    if method.loss != Loss.SQUARED and method == Method(method.loss, offset=method.offset):
        from lsqcore._layouts.reweighted import reweight_members

        return reweight_members(members, model, method, plain, weights)
    if method.loss != Loss.SQUARED:
        return None, every
    found, declined = plain, ~every
    if isinstance(method.solver, Constrained):
        found, declined = _constrain(method.solver, model, plain)
    elif method.solver != LEAST_SQUARES:
        return None, every
    if method.covariance != CLASSIC:
        from lsqcore._inference.members import with_sandwiches

        filled, doubtful = with_sandwiches(members, model, found, method.covariance)
        return filled, declined | doubtful
    return found, declined


def _constrain(solver: Constrained, model: LinearModel, plain: Solution) -> tuple[Solution, Flags]:
    from lsqcore._solve.constrained import constrain_members

    to_powers = None
    if model.terms.powers is not None:
        to_powers = user_roots(model.terms, plain.changed(root=np.eye(len(model.names))))
        to_powers[plain.status != 0] = np.eye(len(model.names))
    return constrain_members(solver.limits(model), model, plain, to_powers)
