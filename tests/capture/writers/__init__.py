"""Writes a synthetic session as each recorder would. Nothing here imports `inspector`.

    write("har", session.records, folder / "capture.har")

Records are native ones. HAR, mitmproxy and the formats with a record a line take them one at a
time, so a generator can fill a file of any size. A writer registers itself, in any module here.
"""

import pkgutil
from functools import partial
from importlib import import_module

FILES = {}
"""Each yields the pieces of one file, as text or bytes."""
FOLDERS = {}
"""Each yields the name and bytes of every file."""
WITHOUT_REQUESTS = {}
"""As `FILES`, for a recorder that keeps too little for a verdict."""


def _registering(writers, name):
    def register(writer):
        assert name not in WITHOUT_REQUESTS | FILES | FOLDERS, f"two writers are named {name}"
        writers[name] = writer
        return writer

    return register


writes_file = partial(_registering, FILES)
writes_folder = partial(_registering, FOLDERS)
writes_no_requests = partial(_registering, WITHOUT_REQUESTS)


def as_bytes(format, records):
    return b"".join(map(_encoded, (FILES | WITHOUT_REQUESTS)[format](records)))


def write(format, records, path):
    if format in FOLDERS:
        for name, data in FOLDERS[format](records):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(_encoded(data))
    else:
        with path.open("wb") as file:
            file.writelines(map(_encoded, (FILES | WITHOUT_REQUESTS)[format](records)))
    return path


def _encoded(piece):
    return piece.encode("utf-8", "backslashreplace") if isinstance(piece, str) else piece


for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)
