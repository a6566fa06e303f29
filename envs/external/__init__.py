"""Ordinary Gymnasium and PettingZoo environments as Games."""
