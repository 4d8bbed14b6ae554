"""What each model checks, reads and costs. The facts are in `models.toml`."""
