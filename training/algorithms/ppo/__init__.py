"""PPO on the sampler: its config, its Learner and its loss."""
