"""Pursuit in reports, and its worst cases."""
