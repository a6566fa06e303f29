"""`covey compare`: runs over several seeds, side by side."""
