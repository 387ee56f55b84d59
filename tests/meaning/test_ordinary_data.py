"""Data that users hold is taken, or else the message says what is wrong with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

k = np.arange(12.0)


def test_bfloat16():
    x = k.astype(pytest.importorskip("ml_dtypes").bfloat16)
    assert_allclose(lsq.fit(x, 1 + 2 * k).coef, [1, 2])
    assert_allclose(lsq.polyfit(k, x, 1)(x), k, atol=1e-14)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_word_among_numbers_is_named(library):
    cells = [*map(str, k)]
    cells[7] = "#DIV/0!"
    with pytest.raises(TypeError, match="'rate' of X holds the text '#DIV/0!' at row 7") as error:
        lsq.fit(library({"rate": cells}), k)
    assert "categor" not in str(error.value)
    with pytest.raises(TypeError, match="categorical"):
        lsq.fit(library({"shop": list("ab1") * 4}), k)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_an_empty_column_is_named(library, gap):
    X = library({"a": k, "notes": [gap] * 12})
    for call in lsq.fit, lambda *data, **options: lsq.ridge(*data, 1.0, **options):
        with pytest.raises(ValueError, match="column 'notes' of X is empty"):
            call(X, k, missing="drop")


def test_a_call_for_real_data_refuses_a_complex_matrix():
    with pytest.raises(TypeError, match="X is complex, and must be real for this call"):
        lsq.ridge(k + 1j, k, 1.0)


@pytest.mark.parametrize("kinds", ["abababababac", "aaaaaaaaaaac"])
def test_a_category_whose_only_row_was_dropped(kinds):
    X = pd.DataFrame({"x": k, "kind": pd.Categorical(list(kinds), list("abcd"))})
    y = np.where(k == 11, np.nan, 1 + 2 * k)
    found = lsq.fit(X, y, missing="drop")
    assert_array_equal(np.isnan(found.residuals(X, y)), k == 11)
    assert_allclose(found.score(X, y, missing="drop"), 1)
    with pytest.raises(ValueError, match="has not seen"):
        found(pd.DataFrame({"x": [1], "kind": ["d"]}))


def test_the_fitted_frame_can_be_plotted_after_a_category_was_dropped():
    X = pd.DataFrame({"x": k, "kind": pd.Categorical(list("abababababac"))})
    y = np.where(k == 11, np.nan, 1 + 2 * k)
    assert lsq.fit(X, y, missing="drop").plot(X, y).lines


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_and_scores_by_group(weighted):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([3, 5, 7, 9, 11], [8, 20, 8, 1, 30]))
    x, y = rng.normal(size=(2, len(labels))) * [[1], [1e80]]
    noise = {"weights": rng.uniform(1, 3, len(x))} if weighted else {}
    fits = lsq.fit_groups(x, y, labels, **noise)
    assert_allclose(fits.score(x, y, groups=labels, **noise), fits.r2)
    bands = np.array(fits.interval(x, kind="prediction", groups=labels, **noise))
    for i, label in enumerate(fits.groups):
        own = {name: value[labels == label] for name, value in noise.items()}
        expected = fits[i].interval(x[labels == label], kind="prediction", **own)
        assert_allclose(bands[:, labels == label], expected)
    other = np.where(labels == 5, 4, labels)
    assert_array_equal(np.isnan(fits.score(x, y, groups=other)), [0, 1, 0, 1, 0])
    assert np.isnan(fits.interval(x, groups=other)[0][labels == 5]).all()
    assert np.isnan(fits.score(x, y, groups=labels + 100)).all()


def test_every_group_at_every_row_has_a_limit():
    x = np.arange(90_000.0)
    with pytest.raises(ValueError, match="Pass groups="):
        lsq.fit_groups(x, np.sin(x), x // 3)(x)


@pytest.mark.parametrize("option", [{"cov": "hc1"}, {"loss": "huber"}, {"bounds": (0, 1)}])
def test_a_frame_of_one_column_is_one_series(option):
    x = np.arange(12.0)
    y = 1 + 2 * x + np.sin(x)
    found, expected = lsq.fit(x, pd.DataFrame({"y": y}), **option), lsq.fit(x, y, **option)
    np.testing.assert_allclose(found.coef, [expected.coef], strict=True)
    np.testing.assert_allclose(found.stderr, [expected.stderr], strict=True)
