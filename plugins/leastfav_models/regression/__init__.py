"""Models whose observations depend on known inputs."""
