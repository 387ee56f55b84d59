"""Models that are linear in their coefficients, and the calls that fit them."""
