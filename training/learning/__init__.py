"""The Learner that every algorithm derives from."""
