"""Models that are not linear in their parameters, and the call that fits them."""
