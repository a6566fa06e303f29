"""covey's own wrappers: fixed opponents, opponent sampling and task sampling."""
