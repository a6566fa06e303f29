"""Imitation of a Halite player, scripted or recorded, as an RLlib algorithm."""
