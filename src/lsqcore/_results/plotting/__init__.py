"""Pictures of a fit, with Matplotlib."""
