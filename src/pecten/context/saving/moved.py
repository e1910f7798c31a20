"""A pickle names the module of each class. These are the modules that have moved since a release."""

import sys

from pecten.knowledge import mappings
from pecten.runtime import stopwatch


def register_released_names() -> None:
    """Let `pickle` find the public classes under the names that released versions wrote."""
    sys.modules["pecten.context.mappings"] = mappings
    sys.modules["pecten.context.stopwatch"] = stopwatch
