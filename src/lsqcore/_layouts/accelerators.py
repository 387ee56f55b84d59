"""Kernels that take all the members of a layout through one part of a method. Any may decline."""

import dataclasses

import numpy as np

from lsqcore._core.batch.evaluation import user_roots
from lsqcore._core.batch.members import Members
from lsqcore._design.models import LinearModel
from lsqcore._methods.method import Method
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import Constrained
from lsqcore._types import Flags, Floats


def accelerate(
    members: Members, model: LinearModel, method: Method, plain: Solution, weights: Floats | None
) -> tuple[Solution | None, Flags]:
    """From the plain fits, in one row, to the method's; and which members are still to be fitted.

    A robust loss writes into `weights`, which is laid out as the layout's `new_weights` says.
    """
    every = np.ones(members.count, bool)
    if plain.undetermined is not None or plain.root is None:
        return None, every
    if weights is not None and method == Method(method.loss):
        from lsqcore._layouts.reweighted import reweight_members

        return reweight_members(members, model, method.loss, plain, weights)
    if method.needs_rows:
        return None, every
    if isinstance(method.solver, Constrained):
        return _constrain(method.solver, model, plain)
    return None, every


def _constrain(solver: Constrained, model: LinearModel, plain: Solution) -> tuple[Solution, Flags]:
    from lsqcore._solve.constrained import constrain_members

    to_powers = None
    if model.terms.powers is not None:
        to_powers = user_roots(
            model.terms, dataclasses.replace(plain, root=np.eye(len(model.names)))
        )
        to_powers[plain.status != 0] = np.eye(len(model.names))
    return constrain_members(solver.limits(model), model, plain, to_powers)
