"""Files as people save them, and messages that point into them."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_PASSWORD_BYTES = 4096

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class BadFile(Exception):
    """The message gives the place, the cause and the way out, and never holds a secret."""

    def __init__(self, place: "Place", cause: str) -> None:
        super().__init__(place.message(cause))
        self.place, self.cause = place, cause


@dataclass(frozen=True)
class Place:
    path: Path
    line: int | None = None

    def message(self, words: str) -> str:
        return printable(f"{self.path}, line {self.line}: {words}" if self.line else f"{self.path}: {words}")

    def error(self, cause: str) -> BadFile:
        return BadFile(self, cause)

    def resolve(self, written: str) -> Path:
        """A path in a file is relative to that file."""
        return self.path.absolute().parent / written


def place_of(path: Path, found: re.Match[str]) -> Place:
    return Place(path, found.string.count("\n", 0, found.start()) + 1)


def read_text(path: Path, max_bytes: int) -> str:
    """Read a file, with plain newlines. Stray bytes become U+FFFD, so they do no harm in a comment."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        advice = "Check the path, and that this user may read the file."
        raise Place(path).error(f"cannot read it ({error.strerror}). {advice}") from None
    if len(data) > max_bytes:
        raise Place(path).error(f"it is over the limit of {max_bytes // 1024:,} KiB. Is it the right file?")
    text = data.decode(json.detect_encoding(data), "replace")
    # Files that were joined have a byte order mark inside, and some Windows tools end a file with Ctrl-Z.
    text = re.sub("\r{0,9}\n\ufeff?|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    if control := _CONTROL.search(text):
        advice = "Remove it, and save the file as UTF-8 text."
        raise place_of(path, control).error(f"there is a control character here. {advice}")
    return text


def read_password(written: str, place: Place) -> str:
    """Read the file that the `password_file` option at a place names."""
    path = place.resolve(written)
    try:
        password = read_text(path, MAX_PASSWORD_BYTES).strip("\n")
    except BadFile as error:
        # A path that leads nowhere may be the password itself, given under the wrong key.
        advice = "A relative path starts at this file's folder."
        raise place.error(f"password_file: {error.cause} {advice}") from None
    if not password or flaw_in(password):
        raise place.error(f"{path} must hold the password alone, as one line of UTF-8 text.")
    return password


def flaw_in(value: str) -> str | None:
    """Why a value cannot be what its author meant, if so."""
    if "\ufffd" in value:
        return "has bytes that are not UTF-8. Save the file as UTF-8."
    if not value.isprintable():
        return "has a line break or an invisible character. Type it again, on one line."
    return None


def printable(text: str) -> str:
    """Spell out whatever a terminal or a log would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_name(word: str) -> bool:
    """Whether a key is safe to repeat. Anything else may be a key that ran into its secret value."""
    return re.fullmatch(r"[A-Za-z][\w.-]{0,39}", word, re.ASCII) is not None


def option_name(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(word, sorted(known), n=1, cutoff=0.7)
    return f'Did you mean "{close[0]}"?' if close else otherwise
