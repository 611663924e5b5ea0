"""Files as people save them, and messages that point into them."""

import codecs
import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_PASSWORD_BYTES = 4096

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class BadFile(Exception):
    """The message gives the place, the cause and the way out, and never holds a secret."""


@dataclass(frozen=True)
class Place:
    path: Path
    line: int | None = None

    def error(self, message: str) -> BadFile:
        line = "" if self.line is None else f", line {self.line}"
        return BadFile(printable(f"{self.path}{line}: {message}"))

    def resolve(self, written: str) -> Path:
        """A path in a file is relative to that file."""
        return self.path.absolute().parent / written


def read_text(path: Path, max_bytes: int) -> str:
    """Decode a file, with plain newlines. Stray bytes become U+FFFD, so they do no harm in a comment."""
    text = _decode(_read_bytes(path, max_bytes)).rstrip("\x1a")
    text = re.sub("\r*\n\ufeff?|\r", "\n", text.lstrip("\ufeff"))
    if control := _CONTROL.search(text):
        place = Place(path, text.count("\n", 0, control.start()) + 1)
        raise place.error("there is a control character here. Remove it, and save the file as UTF-8 text.")
    return text


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise Place(path).error(
            f"cannot read it ({error.strerror}). Check the path, and that this user may read the file."
        ) from None
    if len(data) > max_bytes:
        raise Place(path).error(f"it is over the limit of {max_bytes // 1024:,} KiB. Is it the right file?")
    return data


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    if len(data) > 1 and data[:2].count(0) == 1:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    return data.decode("utf-8", "replace")


def read_password(written: str, place: Place) -> str:
    """Read the file that the `password_file` option at a place names."""
    path = place.resolve(written)
    try:
        password = read_text(path, MAX_PASSWORD_BYTES).strip("\n")
    except BadFile as error:
        # A path that leads nowhere may be the password itself, given under the wrong key.
        cause = str(error).removeprefix(printable(str(path))).lstrip(":, ")
        raise place.error(f"password_file: {cause} A relative path starts at this file's folder.") from None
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
