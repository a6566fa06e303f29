"""Where scenarios come from: the `scenario` option, and generators."""
