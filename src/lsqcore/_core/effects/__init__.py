"""Factors as codes: sums by level, their removal from columns, and the system that joins them."""
