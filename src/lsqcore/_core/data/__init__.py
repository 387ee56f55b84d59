"""The user's arrays where they lie, and columns that are made on demand."""
