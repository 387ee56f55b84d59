"""What only some kinds of fit have."""

from dataclasses import dataclass
from typing import Any

from lsqcore._storage import stored
from lsqcore._types import Array, Floats, PerFit


@stored("details")
@dataclass(frozen=True, eq=False, init=False)
class Details:
    """None where a fit has no such thing. `Fit` documents the public ones.

    Arrays start with the batch axes, but for those in BY_ROW. Anything else is shared.
    """

    #: How it was fitted: the options `loss` and `cov`, and the rows that each member was given.
    loss: str | None = None
    cov: str | None = None
    n_rows: PerFit = None
    #: The option of known errors beyond `sigma`: "sigma_x" or "noise_cov".
    errors: str | None = None
    #: For `cov`: the lags of "hac", and the number of clusters in each way.
    lags: PerFit = None
    n_clusters: Array | None = None
    within_r2: PerFit = None
    first_stage_f: Floats | None = None

    #: The link is None for a curve, which is itself the mean. `has_offset` is True or None.
    family: str | None = None
    link: str | None = None
    has_offset: PerFit = None
    deviance: PerFit = None
    null_deviance: PerFit = None
    pearson_chi2: PerFit = None
    loglik: PerFit = None

    n_iter: PerFit = None
    converged: PerFit = None
    history: Floats | None = None
    learning_rate: float | None = None
    #: The lowest and the highest x of a curve in one variable.
    span: Floats | None = None
    traced: bool | None = None
    #: Of curves that each had their own: (2, p). And the places of the parameters that they share.
    bounds: Floats | None = None
    shared: tuple[int, ...] | None = None
    #: How many curves shared them, which some of the members no longer tell.
    n_sharing: int | None = None

    scale: PerFit = None
    weights: Any = None
    #: For groups, whose lengths differ: each row's robust weight, and its member or -1.
    row_weights: Floats | None = None
    row_members: Array | None = None
    groups: Any = None

    alpha: PerFit = None
    #: A smoother's, in the solution's units, where it is never out of range.
    scaled_alpha: PerFit = None
    penalty_factors: Floats | None = None
    duality_gap: PerFit = None
    cv_alphas: Floats | None = None
    cv_errors: Floats | None = None
    cv_fold_errors: Floats | None = None
    #: The noise's variance in the solution's units, where it is not rss / dof.
    variance: PerFit = None

    degrees: Array | None = None
    train_error: Floats | None = None
    validation_error: Floats | None = None

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)  # setting every field would double the time of a small fit

    def adding(self, more: dict[str, Any]) -> "Details":
        other = Details.__new__(Details)
        other.__dict__.update(self.__dict__ | more)
        return other


BY_ROW = "row_weights", "row_members"
NO_DETAILS = Details()
