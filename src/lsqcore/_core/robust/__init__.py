"""Losses, reweighting, and passes over the residuals of a solved problem."""
