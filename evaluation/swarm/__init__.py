"""The swarm games in reports."""
