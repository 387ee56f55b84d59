"""How one member is fitted: its loss, solver and covariance."""
