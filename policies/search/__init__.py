"""Batched tree search over simultaneous moves."""
