"""`write-files`: the units, rules, samples and means of deployment that come with the package."""

import os
import re
import sys
from argparse import Namespace
from pathlib import Path

from hacontroller.errors import UserError
from hacontroller.shipped import shipped
from hacontroller.text import plain

_SHIPPED = ("config/*", "systemd/*", "deploy/**/*", "Containerfile")
_USUAL_PROGRAM = "/opt/hacontroller/bin/hacontroller"
# A unit would need quoting for any other path, or its sandbox would hide it.
_FIT_FOR_A_UNIT = re.compile(r"(?!/(home|root|tmp|var/tmp|run/user)/)[\w/.+@-]+", re.ASCII)


def write_files(arguments: Namespace) -> None:
    root = shipped()
    program = _program()
    found = (path for pattern in _SHIPPED for path in sorted(root.glob(pattern)))
    for source in (path for path in found if path.is_file() and path.suffix != ".pyc"):
        target, text = arguments.folder / source.relative_to(root), source.read_text("utf-8")
        is_for_an_image = source.name == "Containerfile"
        written = _create(target, text if is_for_an_image else text.replace(_USUAL_PROGRAM, program))
        print(plain(f"wrote {target}" if written else f"kept  {target}, which exists"))


def _program() -> str:
    installed = os.path.abspath(sys.argv[0])
    if os.path.basename(installed) == "hacontroller" and _FIT_FOR_A_UNIT.fullmatch(installed):
        return installed
    print(
        "hacontroller: a systemd unit cannot run the program from where it is installed now, so the units "
        f"name {_USUAL_PROGRAM}. Install hacontroller there.",
        file=sys.stderr,
    )
    return _USUAL_PROGRAM


def _create(path: Path, text: str) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            return False
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(
            f"cannot write {path} ({error.strerror}). Name a folder that you may write to."
        ) from None
    return True
