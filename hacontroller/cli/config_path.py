"""Which configuration file a command reads."""

import os
from argparse import Namespace
from pathlib import Path

from hacontroller.config.file import DEFAULT_PATH
from hacontroller.errors import UserError


def config_path(arguments: Namespace) -> Path:
    given: Path | None = arguments.config_file
    if given is None and not os.path.exists(DEFAULT_PATH):
        raise UserError(
            f"{DEFAULT_PATH} is missing, or hidden from this user. Create it from the sample that "
            "`hacontroller write-files FOLDER` writes, or name another file with --config-file."
        )
    return given or DEFAULT_PATH
