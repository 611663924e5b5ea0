"""InstanceHA's config.yaml, as options of hacontroller.conf."""

import glob
import re
from collections import defaultdict
from pathlib import Path

from hacontroller.instanceha.reading import left_out, read_section, remark, text_of, truth_of
from hafence.text import option_name, suggest
from hafence.yaml_tree import Items, Node, Pairs, Scalar, is_blank

Sections = dict[str, dict[str, str]]

# Our section and option, and the range to which InstanceHA clamps the value.
_NUMBERS = {
    "DELAY": ("fencing", "post_fence_seconds", 0, 300),
    "FENCING_TIMEOUT": ("fencing", "timeout", 5, 120),
    "EVACUATION_MAX_THREADS": ("recovery", "max_in_flight", 1, 512),
    "EVACUATION_RETRIES": ("recovery", "max_attempts", 1, 20),
    "EVACUATION_TIMEOUT": ("recovery", "rebuild_timeout", 60, 3600),
    "THRESHOLD": ("storm", "percent", 0, 100),
}
_CAUSES = {
    "POLL DELTA": "failures are found by a heartbeat; see [detection]",
    "CHECK_HEARTBEAT HEARTBEAT_TIMEOUT": "every host must run `hacontroller agent`; see [detection]",
    "HEARTBEAT_CLIFF_THRESHOLD HEARTBEAT_CLIFF_MAX_CYCLES": "the storm brake does that job; see [storm]",
    "MAX_HOSTS_PER_CYCLE": "there are no cycles; [storm] max_hosts stops all power-offs above 5 hosts",
    "WORKERS EVACUATION_STAGGER": "[recovery] max_in_flight alone paces the evacuations",
    "SMART_EVACUATION": "every evacuation is followed to its end",
    "ORCHESTRATED_RESTART": (
        "instanceha:restart_priority and instanceha:restart_group always apply, but only within a project. "
        "To order guests across projects, set [recovery] priority_projects"
    ),
    "FORCE_RESERVED_HOST_EVACUATION": "Nova's scheduler picks the destination",
    "FORCE_ENABLE": "a host is enabled only when that is safe for its guests",
    "K8S_API_CHECK_INTERVAL HASH_INTERVAL": "Kubernetes is not used; /healthz shows the controller's health",
    "LOGLEVEL": "the log has one level",
    "SSL_CA_BUNDLE SSL_CERT_PATH SSL_KEY_PATH": "set cacert, cert and key in clouds.yaml",
}
_NOT_CARRIED = {key: cause for keys, cause in _CAUSES.items() for key in keys.split()}
_OTHERS = (
    "CHECK_KDUMP KDUMP_TIMEOUT DISABLED EVACUABLE_TAG LEAVE_DISABLED RESERVED_HOSTS SSL_VERIFY "
    "SKIP_SERVERS_WITH_NAME TAGGED_AGGREGATES TAGGED_FLAVORS TAGGED_IMAGES"
)
_KNOWN = {*_NUMBERS, *_NOT_CARRIED, *_OTHERS.split()}


class ImportedSettings:
    def __init__(self, path: Path, notes: list[str]) -> None:
        self.sections: Sections = defaultdict(dict)
        self._notes = notes
        self._given: dict[str, tuple[Scalar, Node]] = {}
        for key, node in read_section(path, "config", notes):
            self._take(key, node)
        for name, (section, option, least, most) in _NUMBERS.items():
            if (number := self._number(name, least, most)) is not None:
                self.sections[section][option] = str(number)
        self._carry_kdump()
        self._carry_switches()
        self._carry_tags()
        self._carry_skipped_names()
        self.verifies_tls = self._flag("SSL_VERIFY", True)
        if not self.verifies_tls:
            self._remark("SSL_VERIFY", "is carried over for Redfish only; OpenStack's is in clouds.yaml")

    def _take(self, key: Scalar, node: Node) -> None:
        name = option_name(key.text).upper()
        if name not in _KNOWN:
            hint = suggest(name, _KNOWN, "").replace("Did", " (did").replace("?", "?)")
            self._notes.append(left_out(key, f"InstanceHA has no such key{hint}"))
        elif name in _NOT_CARRIED:
            self._notes.append(left_out(key, _NOT_CARRIED[name]))
        elif not is_blank(node):
            if name in self._given:
                self._leave(name, f"line {key.place.line} sets it again")
            self._given[name] = key, node

    def _carry_kdump(self) -> None:
        if self._flag("CHECK_KDUMP", False):
            self.sections["fencing"]["kdump_wait_seconds"] = str(self._number("KDUMP_TIMEOUT", 5, 300) or 30)
        elif "KDUMP_TIMEOUT" in self._given:
            self._leave("KDUMP_TIMEOUT", "CHECK_KDUMP is off")

    def _carry_switches(self) -> None:
        if self._flag("LEAVE_DISABLED", False):
            self.sections["readmit"]["mode"] = "manual"
        if self._flag("RESERVED_HOSTS", False):
            self.sections["recovery"]["spare_reason"] = "reserved"
            self._remark("RESERVED_HOSTS", 'now needs each spare\'s disabled reason to be just "reserved"')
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
        if flavors or images:
            self._notes.append(
                "Only tagged guests will move. If no flavor or image is tagged, InstanceHA moved every "
                "guest and hacontroller moves none: set [selection] guests = all."
            )
        if "EVACUABLE_TAG" in self._given and self._text("EVACUABLE_TAG").lower() != "evacuable":
            self._leave("EVACUABLE_TAG", 'tag your flavors, images and aggregates "evacuable" instead')

    def _carry_skipped_names(self) -> None:
        key = "SKIP_SERVERS_WITH_NAME"
        node = self._given[key][1] if key in self._given else None
        items = node.items if isinstance(node, Items) else ()
        if isinstance(node, Pairs) or not all(isinstance(item, Scalar) for item in items):
            self._leave(key, "it is not a list of names")
            return
        names = [text_of(item) for item in items] or self._text(key).split(",")
        # "?" stands in for what our file cannot hold, so that a guest to be left alone still is.
        patterns = [re.sub(r"""[,"'#;]|[^ -~\w]""", "?", glob.escape(name.strip())) for name in names]
        if listed := ", ".join(filter(None, patterns)):
            self.sections["selection"]["exclude_names"] = listed
            self._remark(key, 'now matches whole names; add "*" in exclude_names to match a part')

    def _number(self, name: str, least: int, most: int) -> int | None:
        if name not in self._given:
            return None
        if not (written := re.fullmatch(r"([+-]?[0-9]{1,9})(\.0*)?", self._text(name))):
            self._leave(name, "it is not a whole number")
            return None
        number = max(least, min(int(written[1]), most))
        if number != int(written[1]):
            self._remark(name, f"is carried over as {number}, to which InstanceHA clamps it")
        return number

    def _flag(self, name: str, default: bool) -> bool:
        truth = truth_of(self._text(name))
        if truth is None and name in self._given:
            self._leave(name, f"it is neither true nor false, so it counts as {str(default).lower()}")
        return default if truth is None else truth

    def _text(self, name: str) -> str:
        return text_of(self._given[name][1]) if name in self._given else ""

    def _leave(self, name: str, why: str) -> None:
        self._notes.append(left_out(self._given[name][0], why))

    def _remark(self, name: str, words: str) -> None:
        self._notes.append(remark(self._given[name][0], words))
