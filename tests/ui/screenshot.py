"""Makes the README's screenshot from a synthetic sample: `python -m tests.ui.screenshot`."""

import asyncio
import os
import re

from tests.shared import ROOT
from tests.ui.driving import opened

TARGET = ROOT / "docs/screenshot.svg"


async def screenshot():
    async with opened("clock_in_system", size=(110, 24)) as user:
        svg = user.app.export_screenshot(title="thinking-inspector", simplify=True)
    # Without its web font, the picture loads nothing.
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    TARGET.write_text(asyncio.run(screenshot()), encoding="utf-8", newline="\n")
