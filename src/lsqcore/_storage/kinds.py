"""Where to find the stored classes that `import lsqcore` does not load."""

_BASES = "joined", "polynomial", "chebyshev", "legendre", "spline", "fourier", "gaussian", "custom"

LAZY_MODULES = {
    "accumulator": "lsqcore._api.accumulator",
    "bayesian fit": "lsqcore._penalties.bayes",
    "complex fit": "lsqcore._layouts.complex_fit",
    "complex model": "lsqcore._layouts.complex_terms",
    "complex rolling fits": "lsqcore._layouts.complex_fit",
    "complex terms": "lsqcore._layouts.complex_terms",
    "curve": "lsqcore._nonlinear.results",
    "expanded": "lsqcore._design.bases.model",
    "group fits": "lsqcore._layouts.groups",
    "LU": "lsqcore.linalg",
    "member model": "lsqcore._layouts.members",
    "outputs": "lsqcore._nonlinear.outputs",
    "own x fit": "lsqcore._nonlinear.fits",
    "stacked fit": "lsqcore._nonlinear.fits",
    "residual model": "lsqcore._nonlinear.residuals",
    "reduced rows": "lsqcore._layouts.reduced",
    "rolling fits": "lsqcore._layouts.rolling",
    "smooth fit": "lsqcore._smoothing.results",
    "smoother": "lsqcore._smoothing.results",
    "stack model": "lsqcore._layouts.stacks",
    **{f"{family} basis": "lsqcore.basis" for family in _BASES},
}
