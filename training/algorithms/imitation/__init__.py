"""Imitation of a player, scripted or recorded, as an RLlib algorithm."""
