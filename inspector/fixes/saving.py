"""Writes a what-if or a repair to a new file."""

from collections.abc import Iterable
from pathlib import Path

from inspector.base.files import create_output
from inspector.capture.native_writer import exchange_line
from inspector.fixes.repair.strategies import Repair
from inspector.fixes.whatif import WhatIf

Inputs = Iterable[str | Path]


def save_whatif(whatif: WhatIf, path: Path, *, inputs: Inputs, force: bool) -> None:
    with create_output(path, inputs=inputs, force=force) as file:
        file.writelines(map(exchange_line, whatif.diagnosis.capture.exchanges))


def save_repair(repair: Repair, path: Path, *, inputs: Inputs, force: bool) -> None:
    with create_output(path, inputs=inputs, force=force) as file:
        file.write(repair.encoded())
