"""Models beyond the linear ones. The fitting core never imports this package."""
