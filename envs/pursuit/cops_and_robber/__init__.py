"""Catching an attacker who sees the defenders: exact tables, and its territory."""
