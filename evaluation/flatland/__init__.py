"""Showing and verifying Flatland episodes."""
