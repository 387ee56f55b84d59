"""Workloads drawn from a seed, to find the gaps that chosen workloads miss."""
