"""PPO on arrays: its runners, learner and loss."""
