"""InstanceHA's config.yaml, as options of hacontroller.conf."""

import re
from collections import defaultdict
from pathlib import Path

from hacontroller.instanceha import keys
from hacontroller.instanceha.reading import (
    OLD_RELEASES,
    left_out,
    misspelt,
    read_section,
    remark,
    text_of,
    value_of,
    whole_number,
)
from hafence.text import option_name, suggest
from hafence.yaml_tree import Items, Node, Pairs, Scalar

Sections = dict[str, dict[str, str]]

_TRUE, _FALSE = ("true", "1", "yes", "on", "enabled"), ("false", "0", "no", "off", "disabled")
# What an item of exclude_names cannot hold: a separator, a quote, a comment or an unusual character.
_UNWRITABLE = re.compile(r"""[,"'#;]|[^ -~\w]""")
_SET_OR_CHARACTER = re.compile(r"\[(?:![^\n]|[^!])[^\]]{0,255}\]|.", re.DOTALL)


class ImportedSettings:
    """Each value means what it meant to InstanceHA. Whatever will work differently gets a note."""

    def __init__(self, path: Path, notes: list[str]) -> None:
        self.sections: Sections = defaultdict(dict)
        self._notes = notes
        self._given: dict[str, tuple[Scalar, Node]] = {}
        for key, node in read_section(path, "config", notes):
            self._take(key, node)
        self._given = {name: pair for name, pair in self._given.items() if value_of(pair[1]) is not None}
        self._carry_numbers()
        self._carry_kdump()
        self._carry_switches()
        self._carry_tags()
        self._carry_skipped_names()
        self.verifies_tls = self._flag("SSL_VERIFY", True)
        self.names_tls = "SSL_VERIFY" in self._given
        if not self.verifies_tls:
            self._differs("SSL_VERIFY")

    @property
    def fencing_seconds(self) -> str | None:
        return self.sections.get("fencing", {}).get("timeout")

    def allow_for(self, device_seconds: int) -> None:
        """To InstanceHA a device's own timeout replaced FENCING_TIMEOUT. Here the shorter would win."""
        if device_seconds > int(self.fencing_seconds or keys.NUMBERS["FENCING_TIMEOUT"].our_default):
            self.sections["fencing"]["timeout"] = str(device_seconds)
            self._notes.append(f"[fencing] timeout is raised to {device_seconds}, which one device has.")

    def _take(self, key: Scalar, node: Node) -> None:
        name = option_name(key.text).upper()
        if name not in keys.KNOWN:
            hint = suggest(name, keys.KNOWN, "").replace("Did", " (did").replace("?", "?)")
            self._notes.append(left_out(key, f"InstanceHA has no such key{hint}"))
        elif name in keys.NOT_CARRIED:
            self._notes.append(left_out(key, keys.NOT_CARRIED[name]))
        elif name in self._given and self._given[name][0].text == name != key.text:
            self._notes.append(left_out(key, f"InstanceHA read only {name}"))
        else:
            if name in self._given:
                self._leave(name, f"line {key.place.line} sets it again")
            if key.text != name:
                self._notes.append(misspelt(key, name))
            self._given[name] = key, node

    def _carry_numbers(self) -> None:
        changed = []
        for name, each in keys.NUMBERS.items():
            if (number := self._number(name, each.least, each.most)) is not None:
                self.sections[each.section][each.option] = str(number)
                self._differs(name)
            elif (ours := int(each.our_default)) != each.default:
                changed.append(f"{name} was {each.default}, and [{each.section}] {each.option} is {ours}")
        if changed:
            self._notes.append(
                f"The file leaves these to their defaults, which differ: {'; '.join(changed)}."
            )

    def _carry_kdump(self) -> None:
        if self._flag("CHECK_KDUMP", False):
            self.sections["fencing"]["kdump_wait_seconds"] = str(self._number("KDUMP_TIMEOUT", 5, 300) or 30)
            self._differs("CHECK_KDUMP")
        elif "KDUMP_TIMEOUT" in self._given:
            self._leave("KDUMP_TIMEOUT", "CHECK_KDUMP is off")

    def _carry_switches(self) -> None:
        if self._flag("LEAVE_DISABLED", False):
            self.sections["readmit"]["mode"] = "manual"
            self._differs("LEAVE_DISABLED")
        if self._flag("RESERVED_HOSTS", False):
            self.sections["recovery"]["spare_reason"] = "reserved"
            self._differs("RESERVED_HOSTS")
        if self._flag("DISABLED", False):
            self._leave("DISABLED", "run `hacontroller pause` before you start a controller")

    def _carry_tags(self) -> None:
        """These are on unless the file says otherwise, so they matter even where it is silent."""
        flavors, images = self._flag("TAGGED_FLAVORS", True), self._flag("TAGGED_IMAGES", True)
        hosts = self._flag("TAGGED_AGGREGATES", True)
        self.sections["selection"]["guests"] = "tagged" if flavors or images else "all"
        self.sections["selection"]["hosts"] = "tagged" if hosts else "all"
        if flavors != images:
            self._leave("TAGGED_IMAGES" if flavors else "TAGGED_FLAVORS", "a tag on either counts")
        self._notes += [keys.TAGGED_GUESTS] * (flavors or images) + [keys.TAGGED_HOSTS] * hosts
        self._notes += [keys.WHOLE_TAGS] * (flavors or images or hosts) + [keys.FALSE_TAGS]
        if "EVACUABLE_TAG" in self._given and self._text("EVACUABLE_TAG").lower() != "evacuable":
            self._leave("EVACUABLE_TAG", 'tag your flavors, images and aggregates "evacuable" instead')

    def _carry_skipped_names(self) -> None:
        key = "SKIP_SERVERS_WITH_NAME"
        node = self._given[key][1] if key in self._given else None
        items = node.items if isinstance(node, Items) else ()
        theirs = [item.text for item in items if isinstance(item, Scalar)]
        if isinstance(node, Pairs) or len(theirs) < len(items):
            self._leave(key, "it is not a list of patterns. Put quotes around each, and import again")
            return
        theirs = theirs or [pattern.strip() for pattern in self._text(key).split(",")]
        ours = {pattern: _writable(pattern) for pattern in theirs if pattern}
        if ours:
            self.sections["selection"]["exclude_names"] = ", ".join(ours.values())
        for written in (written for pattern, written in ours.items() if written != pattern):
            why = 'where "?" stands for a character that exclude_names cannot hold, and matches any other too'
            self._remark(key, f'has a pattern that became "{written}", {why}')

    def _number(self, name: str, least: int, most: int) -> int | None:
        if name not in self._given:
            return None
        if (read := whole_number(self._given[name][1])) is None:
            self._leave(name, "it is not a whole number")
            return None
        number = max(least, min(read, most))
        if number != read:
            self._remark(name, f"is carried over as {number}, to which InstanceHA clamps it since 18.0 FR5")
        elif str(number) != self._text(name):
            self._remark(name, f"is carried over as {number}, which is how InstanceHA reads it")
        return number

    def _flag(self, name: str, default: bool) -> bool:
        value = value_of(self._given[name][1]) if name in self._given else default
        if isinstance(value, bool):
            return value
        word = value.lower() if isinstance(value, str) else None
        truth = default if word is None else word in _TRUE
        if word not in _TRUE + _FALSE:
            self._remark(
                name, f"is neither true nor false, and counts as {str(truth).lower()} as in InstanceHA"
            )
        elif truth and word != "true":
            self._remark(name, f'counts as true, though {OLD_RELEASES} took only the word "true" for that')
        return truth

    def _text(self, name: str) -> str:
        return text_of(self._given[name][1]) if name in self._given else ""

    def _leave(self, name: str, why: str) -> None:
        self._notes.append(left_out(self._given[name][0], why))

    def _remark(self, name: str, words: str) -> None:
        self._notes.append(remark(self._given[name][0], words))

    def _differs(self, name: str) -> None:
        if name in keys.DIFFERENCES:
            self._remark(name, keys.DIFFERENCES[name])


def _writable(pattern: str) -> str:
    """The pattern is only ever widened, so that a guest that was left alone still is."""
    parts = _SET_OR_CHARACTER.findall(pattern)
    return re.sub("^ | $", "?", "".join("?" if _UNWRITABLE.search(part) else part for part in parts))
