"""The terms of a linear model: columns, polynomials and bases."""
