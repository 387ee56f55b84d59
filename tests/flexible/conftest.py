import pytest
from sklearn.datasets import make_friedman1


@pytest.fixture
def friedman():
    """Training X and y, then held-out X and y."""

    def make(n_rows, n_features=8, noise=1.0):
        X, y = make_friedman1(n_rows + 3000, n_features, noise=noise, random_state=0)
        return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]

    return make
