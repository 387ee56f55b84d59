"""What a fit holds, and everything derived from it."""
