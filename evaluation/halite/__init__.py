"""Explaining Halite games."""
