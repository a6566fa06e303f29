"""MAgent's many-agent games, and users' own, as tables for one compiled grid engine."""
