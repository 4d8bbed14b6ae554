"""Runs commands in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from inspector.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def run(*words, stdin=b""):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    piped = io.TextIOWrapper(io.BytesIO(stdin))
    with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", piped):
        try:
            code = main(list(map(str, words)))
        except SystemExit as stop:
            code = stop.code
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def checked(*words, **options):
    return json.loads(run("check", "--json", *words, **options).out)
