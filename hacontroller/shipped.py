"""Where the files that come with the package are. pyproject.toml puts them into the wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def shipped(name: str = "") -> Path:
    """By its path in a checkout."""
    in_wheel = _PACKAGE / "files"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / name
