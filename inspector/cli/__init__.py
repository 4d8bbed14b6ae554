"""The commands, which `main.py` lists. They parse arguments and print, and decide nothing."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import NamedTuple


class Command(NamedTuple):
    """Its module holds it under its name in capitals."""

    description: str | None
    examples: str
    configure: Callable[[ArgumentParser], object]
    run: Callable[[Namespace], int]
    """Gives the exit code."""
