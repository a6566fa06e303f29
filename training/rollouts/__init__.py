"""Sampling from a batch of worlds, inside RLlib."""
