"""Trials of lsqcore.linalg, against NumPy on the same matrices in ordinary units."""

import numpy as np
from stress.inputs import draw_unit, draw_values, in_any_dtype, in_any_layout
from stress.trial import assert_near

from lsqcore import linalg, optimize


def disguise(trial, values):
    if values.dtype == float:
        values = in_any_dtype(trial, values, ("i1", "u2", "i4", "i8"))
    return values.tolist() if values.size and trial.chance(0.1) else in_any_layout(trial, values)


def draw_matrices(trial, *shape):
    values = draw_values(trial, shape)
    return values + 1j * draw_values(trial, shape) if trial.chance(0.15) else values


def draw_side(trial):
    return trial.pick(trial.between(1, 5), trial.between(1, 35), trial.between(1, 100))


def assert_close(found, expected, cond, what):
    assert_near(found, expected, 1e-12 * cond * abs(expected).max(initial=0), what)


def square(trial):
    n, stack = draw_side(trial), trial.pick((), (), (1,), (5,), (2, 9), (0,))
    a, b = draw_matrices(trial, *stack, n, n), draw_matrices(trial, *stack, n, trial.between(0, 9))
    cond = np.linalg.cond(a).max() if a.size else 1
    if cond > 1e8:
        return
    rows, columns = draw_unit(trial, 450, (n, 1)), draw_unit(trial, 450, n)
    if trial.chance(0.2):
        rows, columns = np.full((n, 1), draw_unit(trial, 990)), np.ones(n)
    given, sides, x = disguise(trial, a * rows * columns), b * rows, np.linalg.solve(a, b)
    cond *= 100
    found = trial.call(linalg.solve, given, disguise(trial, sides))
    assert_close(found * columns[:, None], x, cond, "solve")
    inverse = trial.call(linalg.inv, given) * columns[:, None] * rows.T
    assert_close(inverse, np.linalg.inv(a), cond, "inv")
    (sign, log), expected = trial.call(linalg.slogdet, given), np.linalg.slogdet(a)
    assert_near(sign, expected.sign, 1e-12 * cond, "sign")
    log_units = np.log(rows).sum() + np.log(columns).sum()
    assert_near(log - log_units, expected.logabsdet, 1e-9 + 1e-12 * cond, "logabsdet")
    assert_close(trial.call(linalg.det, disguise(trial, a)), np.linalg.det(a), cond, "det")
    if not stack:
        found = trial.call(trial.call(linalg.lu, given).solve, sides)
        assert_close(found * columns[:, None], x, cond, "lu")


def singular(trial):
    n, count = draw_side(trial) + 1, trial.between(1, 9)
    a, member = trial.rng.normal(size=(count, n, n)), trial.between(0, count - 1)
    a[member, trial.between(1, n - 1)] = a[member, 0] * trial.pick(0, 1, 0.3, np.nan, np.inf)
    given = in_any_layout(trial, a * draw_unit(trial, 990))
    assert isinstance(trial.refuses(linalg.inv, given), np.linalg.LinAlgError)
    x = trial.call(linalg.solve, given, np.ones(n), singular="nan")
    assert np.isnan(x).any(axis=1).tolist() == [i == member for i in range(count)]


def rectangular(trial):
    m, n = trial.pick(draw_side(trial), trial.between(1, 600)), draw_side(trial)
    a, rank = draw_matrices(trial, m, n), min(m, n)
    if trial.chance(0.3):
        rank = trial.between(0, rank)
        a = trial.rng.integers(-9, 9, (m, rank)) @ trial.rng.integers(-9, 9, (rank, n)) * 1.0
    values = np.linalg.svd(a, compute_uv=False)
    cond = values[0] / values[rank - 1] if rank else 1
    if not cond < 1e5:
        return
    b, unit = draw_matrices(trial, m, *trial.pick((), (1,), (5,))), draw_unit(trial, 980)
    given, inverse = disguise(trial, a * unit), np.linalg.pinv(a, 1e-10)
    x, _, found_rank, found = trial.call(linalg.lstsq, given, disguise(trial, b * unit))
    assert found_rank == rank
    assert_near(x, inverse @ b, 1e-12 * cond * (abs(inverse) @ abs(b)).max(), "lstsq")
    assert_close(found / unit, values, 1, "singular values")
    assert_close(trial.call(linalg.pinv, given) * unit, inverse, cond, "pinv")
    if max(m, n) < 12:
        reduced, pivots = trial.call(linalg.rref, given)
        assert len(pivots) == rank
        assert_close(a[:, list(pivots)] @ reduced[:rank], a, 1e3 * cond, "rref")


def factors(trial):
    m, n, stack = draw_side(trial), draw_side(trial), trial.pick((), (), (1,), (5,), (2, 9))
    a, unit = draw_matrices(trial, *stack, m, n), draw_unit(trial, 900)
    q, r = trial.call(linalg.qr, disguise(trial, a * unit), trial.pick("reduced", "complete"))
    assert_close(q @ (r / unit), a, 1, "qr")
    products = q.conj().mT @ q
    assert_near(
        products, np.broadcast_to(np.eye(q.shape[-1]), products.shape), 1e-12, "orthonormal columns"
    )
    gram = a.conj().mT @ a + (1 + abs(a).max() ** 2) * np.eye(n)
    units, b = draw_unit(trial, 400, (n, 1)), draw_matrices(trial, *stack, n, trial.between(0, 9))
    given, lower = disguise(trial, gram * units * units.T), np.linalg.cholesky(gram)
    assert_close(trial.call(linalg.cholesky, given) / units, lower, 100, "cholesky")
    found = trial.call(linalg.solve, given, b * units, assume_a="pos", lower=trial.chance(0.5))
    assert_close(found * units, np.linalg.solve(gram, b), 1e4, "definite system")
    given = disguise(trial, lower * units)
    ignored = trial.pick({}, {"overwrite_b": True, "check_finite": False})
    found = trial.call(linalg.solve_triangular, given, b, "T", True, **ignored)
    assert_close(found * units, np.linalg.solve(lower.mT, b), 100, "triangular system")


def stacks_of_rectangles(trial):
    m, n, count = trial.between(0, 40), trial.between(0, 12), trial.pick(0, 1, 9, 33)
    a, b = (
        trial.rng.normal(size=(count, m, n)),
        trial.rng.normal(size=(count, m, trial.between(0, 3))),
    )
    a[::2, :, -1:] = a[::2, :, :1] * trial.pick(0, 1, 1) if trial.chance(0.3) else a[::2, :, -1:]
    given, inverse = disguise(trial, a), np.linalg.pinv(a, 1e-10)
    cutoff = trial.pick({}, {"rcond": 1e-10})
    assert_close(trial.call(linalg.pinv, given, **cutoff), inverse, 1e4, "pinv")
    found = trial.call(linalg.lstsq, given, disguise(trial, b), **cutoff)[0]
    assert_close(found, inverse @ b, 1e4, "lstsq")
    if a.size:
        assert_near(trial.call(linalg.matrix_rank, given), np.linalg.matrix_rank(a), 0, "rank")


def non_negative(trial):
    m, n = draw_side(trial), draw_side(trial)
    a, b = draw_values(trial, (m, n)), draw_values(trial, (m, *trial.pick((), (1,), (9,))))
    a[:, -1] = trial.pick(a[:, -1], a[:, -1], a[:, 0], -a[:, 0], 0)
    units, unit = draw_unit(trial, 400, n), draw_unit(trial, 400)
    given = disguise(trial, a * units), disguise(trial, b * unit)
    x, norms = trial.call(optimize.nnls, *given, maxiter=trial.pick(None, 1))
    b = b.reshape(m, *x.shape[1:])  # one column counts as a vector
    x = (x.T * units / unit).T
    left, size = b - a @ x, 1e-9 * (np.linalg.norm(b) + np.linalg.norm(abs(a) @ x))
    pull = a.T @ left
    assert (x >= 0).all()
    assert_near(np.where(x > 0, pull, pull.clip(0)), 0 * x, size * np.linalg.norm(a), "gradient")
    assert_near(norms / unit, np.linalg.norm(left, axis=0), size, "norms")


CASES = [square, singular, rectangular, factors, stacks_of_rectangles, non_negative]
