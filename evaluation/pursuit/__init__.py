"""Pursuit's worst cases."""
