"""Every option of hacontroller.conf, and what it may be set to."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import SplitResult, urlsplit

from oslo_config.types import Boolean

from hacontroller.adapters.rabbit.url import parse_transport_url
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.core.model.policy import Readmit, Scope, Storage
from hacontroller.settings import EtcdSettings, StorageCheck

_DAY_SECONDS = 86400
_LEAST_LOST_SECONDS = 60


@dataclass(frozen=True)
class Option:
    section: str
    key: str  # no two sections share one
    # Raises ValueError with the end of a sentence that begins with the key. It never repeats the value.
    parse: Callable[[str], object]
    default: str | None = None
    policy: str | None = None  # the field of Policy that it sets, and that holds its default
    needed: str | None = None  # for a required option, what to set it to
    secret: bool = False
    repeatable: bool = False


def _number(kind: type[float], least: int, most: int, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= kind(text) <= most:
                return kind(text)
        raise ValueError(f"must be {wanted}.")

    return parse


def _count(least: int, most: int = 10_000) -> Callable[[str], float]:
    return _number(int, least, most, f"a whole number from {least} to {most}")


def _amount(least: int, most: int = _DAY_SECONDS, why: str = "") -> Callable[[str], float]:
    return _number(float, least, most, f"a number from {least} to {most}, with no unit{why}")


def _member(kind: type[Enum]) -> Callable[[str], Enum]:
    def parse(text: str) -> Enum:
        with suppress(ValueError):
            return kind(text.lower())
        *others, last = (member.value for member in kind)
        raise ValueError(f"must be {', '.join(others)} or {last}.")

    return parse


def _word(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,254}", text, re.ASCII):
        raise ValueError("must be one word of letters, digits, dots, dashes and underscores.")
    return text


def _split_url(text: str) -> SplitResult | None:
    """Split a URL that holds a host and a port, and nothing after them."""
    try:
        url = urlsplit(text)
        complete = url.port and re.fullmatch(r"[\w.:%-]+", url.hostname or "")
    except ValueError:
        return None
    return url if complete and url.path in ("", "/") and not url.query and not url.fragment else None


def _endpoints(text: str) -> tuple[str, ...]:
    if "@" in text:
        advice = 'Give them as "username" and "password" or "password_file".'
        raise ValueError(f"must not hold credentials. {advice}")
    return tuple(dict.fromkeys(map(_endpoint, re.findall(r"""[^\s,"']+""", text) or [""])))


def _endpoint(text: str) -> str:
    url = _split_url(text)
    if url is None or url.scheme not in ("http", "https"):
        example = "https://[2001:db8::1]:2379, with brackets" if text.count(":") > 2 else "https://etcd1:2379"
        raise ValueError(f"must be URLs such as {example}, each with its port, with commas between.")
    return f"{url.scheme}://{url.netloc.lower()}"


def _listen(usual: int) -> Callable[[str], tuple[str, int]]:
    def parse(text: str) -> tuple[str, int]:
        url = None if "@" in text else _split_url(f"//{text}")
        if url is None or not url.hostname or not url.port:
            raise ValueError(f"must be an address and a port, such as 0.0.0.0:{usual} or [::]:{usual}.")
        return url.hostname, url.port

    return parse


def _transport_url(text: str) -> str:
    parse_transport_url(text)
    return text


def _patterns(text: str) -> tuple[str, ...]:
    """A name may have blanks in it, so only a comma ends an item."""
    items = (each.strip().strip("\"'") for each in text.split(","))
    return tuple(dict.fromkeys(filter(None, items)))


def _ids(text: str) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[\w-]+", each, re.ASCII) for each in _patterns(text)):
        raise ValueError("must be ids, as `openstack project list` shows them, with commas between.")
    return _patterns(text)


def _ids_or_all(text: str) -> tuple[str, ...]:
    if "*" not in text:
        return _ids(text)
    if _patterns(text) != ("*",):
        raise ValueError('must be "*" alone for all projects, or ids with commas between.')
    return ("*",)


def _flag(text: str) -> bool:
    try:
        return bool(Boolean()(text))
    except ValueError:
        raise ValueError("must be true or false.") from None


def _networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    try:
        if _patterns(text) and all("/" in each for each in _patterns(text)):
            return tuple(ip_network(each, strict=False) for each in _patterns(text))
    except ValueError:
        pass
    raise ValueError("must be networks such as 198.51.100.0/24, with commas between.")


def _storage_check(text: str) -> StorageCheck:
    parts = re.fullmatch(r"(\w[\w.-]{0,63})\s*:\s+(\S.*)", text, re.ASCII)
    if not parts:
        raise ValueError(
            'must be a name, a colon and a command, such as "nfs: stat -f /var/lib/nova/instances". '
            "The name is one word of up to 64 ASCII letters, digits, dots, dashes and underscores."
        )
    try:
        words = tuple(shlex.split(parts[2]))
    except ValueError:
        raise ValueError(
            "has a quote that is not closed, or ends in a backslash. Correct the command."
        ) from None
    if any(re.fullmatch(r"\|\|?|&&?|[\d&]?[<>].*", word) for word in words):
        raise ValueError("is run with no shell, so it cannot pipe or redirect. Use sh -c '...', or a script.")
    return StorageCheck(parts[1], words)


def _libvirt_uri(text: str) -> str:
    """Another host's guests are not this agent's to report."""
    if not re.fullmatch(r"[a-z]+(\+unix)?:///\S*", text):
        raise ValueError("must name this host's own libvirt, such as qemu:///system, with three slashes.")
    return text


def _ceph_user(text: str) -> str:
    return _word(text).removeprefix("client.")


def _lost_storage(text: str) -> float:
    wanted = f"0 for never, or a number from {_LEAST_LOST_SECONDS} to {_DAY_SECONDS}, with no unit"
    seconds = _number(float, 0, _DAY_SECONDS, wanted)(text)
    if 0 < seconds < _LEAST_LOST_SECONDS:
        raise ValueError(f"must be {wanted}. In less time, a stall of the storage looks like a loss.")
    return seconds


_silence = _amount(
    2 * LEASE_SECONDS, why=". With less than two leases, one late heartbeat looks like a failure"
)
_STORAGE = (
    "shared (ephemeral disks are on shared storage), local (guests that have one stay where they are) or "
    "rebuild (evacuate them, and lose the disk)"
)

OPTIONS = (
    Option("DEFAULT", "name", _word),
    Option("etcd", "endpoints", _endpoints, needed="etcd's client URLs, such as https://etcd1:2379"),
    Option("etcd", "prefix", _word, default=EtcdSettings.prefix),
    Option("etcd", "username", str),
    Option("etcd", "password", str, secret=True),
    Option("etcd", "password_file", str),
    Option("etcd", "ca_file", str),
    Option("etcd", "cert_file", str),
    Option("etcd", "key_file", str),
    Option("agent", "libvirt_uri", _libvirt_uri),
    Option("agent", "storage_networks", _networks),
    Option("agent", "ephemeral_disks_on_ceph", _flag),
    Option("agent", "storage_check", _storage_check, secret=True, repeatable=True),
    Option("openstack", "cloud", str, needed="the name of an entry in clouds.yaml"),
    Option("detection", "silence_seconds", _silence, policy="silence_seconds"),
    Option("detection", "report_interval", _amount(1), policy="report_interval"),
    Option("fencing", "devices_file", str, default="fencing.yaml"),
    Option("fencing", "timeout", _amount(1, 3600), default="60"),
    Option("fencing", "device_check_seconds", _amount(1), policy="device_check_seconds"),
    Option("fencing", "post_fence_seconds", _amount(0), policy="post_fence_seconds"),
    Option("fencing", "kdump_wait_seconds", _amount(0), policy="kdump_wait_seconds"),
    Option("fencing", "kdump_max_seconds", _amount(1), policy="kdump_max_seconds"),
    Option("fencing", "kdump_listen", _listen(7410)),
    Option("fencing", "lost_storage_seconds", _lost_storage, policy="lost_storage_seconds"),
    Option("ceph", "storage_fencing", _flag, policy="storage_fencing"),
    Option("ceph", "config_file", str, default="/etc/ceph/ceph.conf"),
    Option("ceph", "user", _ceph_user, default="hacontroller"),
    Option("ceph", "keyring_file", str),
    Option("ceph", "volume_backends", _patterns, policy="ceph_volume_backends"),
    Option("crashes", "restart", _flag, policy="restart_crashed"),
    Option("crashes", "restarts_per_hour", _count(1, 100), policy="restarts_per_hour"),
    Option("crashes", "max_on_host", _count(1), policy="crashes_max_on_host"),
    Option("crashes", "max_in_cloud", _count(1), policy="crashes_max_in_cloud"),
    Option("recovery", "ephemeral_storage", _member(Storage), policy="ephemeral_storage", needed=_STORAGE),
    Option("recovery", "max_in_flight", _count(1), policy="max_in_flight"),
    Option("recovery", "max_attempts", _count(1), policy="max_attempts"),
    Option("recovery", "rebuild_timeout", _amount(1), policy="rebuild_timeout"),
    Option("recovery", "keep_days", _amount(1, 3650), policy="keep_days"),
    Option("recovery", "transport_url", _transport_url, secret=True, repeatable=True),
    Option("recovery", "spare_reason", str, policy="spare_reason"),
    Option("recovery", "priority_projects", _ids_or_all, policy="priority_projects"),
    Option("selection", "guests", _member(Scope), policy="select_guests"),
    Option("selection", "hosts", _member(Scope), policy="select_hosts"),
    Option("selection", "exclude_projects", _ids, policy="exclude_projects"),
    Option("selection", "exclude_names", _patterns, policy="exclude_names"),
    Option("selection", "exclude_flavors", _patterns, policy="exclude_flavors"),
    Option("selection", "exclude_images", _patterns, policy="exclude_images"),
    Option("storm", "max_hosts", _count(1), policy="storm_max_hosts"),
    Option("storm", "min_hosts", _count(0), policy="storm_min_hosts"),
    Option("storm", "percent", _amount(0, 100), policy="storm_percent"),
    Option("storm", "window_seconds", _amount(1), policy="storm_window_seconds"),
    Option("storm", "cooldown_seconds", _amount(0), policy="storm_cooldown_seconds"),
    Option("readmit", "mode", _member(Readmit), policy="readmit_mode"),
    Option("readmit", "settle_seconds", _amount(0), policy="settle_seconds"),
    Option("readmit", "return_timeout", _amount(1), policy="return_timeout"),
    Option("readmit", "quarantine_seconds", _amount(0, 365 * _DAY_SECONDS), policy="quarantine_seconds"),
    Option("http", "listen", _listen(9717), default="127.0.0.1:9717"),
)
