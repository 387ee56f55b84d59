"""The accelerator for robust losses and families on many members."""

from itertools import accumulate, pairwise

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.robust.members import FIELDS, fit_members
from lsqcore._design.models import LinearModel
from lsqcore._methods.method import Method
from lsqcore._methods.outcomes import link_name
from lsqcore._results.details import Details
from lsqcore._results.solution import Solution
from lsqcore._types import Flags, Floats


def reweight_members(
    members: Members, model: LinearModel, method: Method, plain: Solution, weights: Floats | None
) -> tuple[Solution, Flags]:
    """As `accelerate`. It declines long members, ill-conditioned ones and unsettled ones."""
    p, m = model.terms.n_terms, members.table.n_inputs
    wanted = np.zeros(members.count) == plain.status
    offsets = None if method.offset is None else method.offset.by_series()
    records = fit_members(
        members, model.terms, method.loss, wanted.view(np.uint8), weights, offsets
    )
    edges = pairwise(accumulate([0, len(FIELDS), p, p, p * p, m, m, m]))
    numbers, coef, beta, root, scales, offsets, stretches = (records[:, a:b] for a, b in edges)
    fields = dict(zip(FIELDS, numbers.T, strict=True))
    n_iter = fields.pop("n_iter").astype(np.intp)
    if np.count_nonzero(failed := n_iter == 0):  # their scaling must stay valid
        records[failed] = np.nan
        for unit in scales, offsets, stretches, fields["target_scale"], fields["root_scale"]:
            unit[failed] = 1
    own = {name: fields.pop(name) for name in FIELDS[-4:]}
    own |= {
        "family": method.family,
        "link": link_name(method.loss),
        "has_offset": method.offset is not None or None,
    }
    own = own if method.family else {}
    details = Details(scale=fields.pop("scale"), n_iter=n_iter, converged=~failed, **own)
    found = plain.changed(
        **fields,
        coef=np.ascontiguousarray(coef),
        beta=beta,
        root=root.reshape(-1, p, p),
        basis=model.terms.basis,
        scales=scales,
        offsets=offsets,
        stretches=stretches,
        details=details,
    )
    return found, failed & wanted
