"""Forests and boosting, on one histogram tree builder and one predictor."""
