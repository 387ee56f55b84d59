"""Ridge, lasso, elastic net and Bayesian ridge."""
