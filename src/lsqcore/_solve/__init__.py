"""From rows or their triangle to coefficients: plain, of minimum norm, bounded or sparse."""
