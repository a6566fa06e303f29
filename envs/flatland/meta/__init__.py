"""FlatlandMeta-v0: one decision an episode, a priority for each train."""
