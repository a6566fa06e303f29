"""Pursuit on graphs: defenders intercept an attacker before it reaches an exit."""
