"""Where warpwise keeps what it downloads and learns."""

import os
from pathlib import Path

from platformdirs import user_data_path


def warpwise_home() -> Path:
    """The folder may not exist yet."""
    return Path(os.environ.get("WARPWISE_HOME") or user_data_path("warpwise", appauthor=False))
