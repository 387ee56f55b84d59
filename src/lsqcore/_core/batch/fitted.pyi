"""Only for other extensions."""
