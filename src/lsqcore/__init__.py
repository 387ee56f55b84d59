"""Fast, accurate least squares."""

from lsqcore._config import __version__, show_config

__all__ = ["__version__", "show_config"]
