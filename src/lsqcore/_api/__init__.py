"""The public calls: their signatures, and their options read once."""
