"""Reference captures that live beside the checkout. Tests that need them skip without them."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CASES = SHARED / "cases"
CAPTURES = SHARED / "captures"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference captures are not beside this checkout"
)
