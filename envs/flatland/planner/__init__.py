"""The `planner` player: collision-free plans for all trains, kept up through malfunctions."""
