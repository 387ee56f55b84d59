"""The one set of input rules: from what users pass to a Table that the core can read."""
