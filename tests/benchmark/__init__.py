"""The benchmark: `python -m tests.benchmark`. It makes its own synthetic inputs."""
