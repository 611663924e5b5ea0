"""Reads a transport_url as oslo.messaging does. No message here repeats any part of one."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote

_URL = re.compile(
    r"(?:rabbit|kombu)://(?P<nodes>[^/?#]+)(?:/(?P<vhost>[^?#@]*))?(?:\?(?P<query>[^#@]*))?", re.I
)
_NODE = re.compile(
    r"(?:(?P<user>[^:]+):(?P<password>.+)@)?(?P<host>[\w.-]+|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)
_TRUE, _FALSE = ("true", "1", "on", "yes"), ("false", "0", "off", "no")
_MALFORMED = (
    "must be as in nova.conf, such as rabbit://user:password@host:5672/, with a user and a password "
    "for each host, and an IPv6 address in brackets. "
    'In a password, write "/" as %2F, "," as %2C, "?" as %3F and "#" as %23.'
)


@dataclass(frozen=True)
class Node:
    host: str  # an IPv6 address keeps its brackets
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    check_name: bool


@dataclass(frozen=True)
class Cell:
    nodes: tuple[Node, ...]
    virtual_host: str
    tls: Tls | None
    delivery_limit: int = 0  # of its quorum queues. 0 is RabbitMQ's default, and -1 is none.

    @property
    def identity(self) -> str:
        """The same whatever the logins, the options and the order of the nodes."""
        nodes = ",".join(sorted({node.label for node in self.nodes}))
        return f"{nodes}/{quote(self.virtual_host, safe='')}"

    @property
    def label(self) -> str:
        return f'{self.nodes[0].label} (virtual host "{self.virtual_host}")'


def parse_transport_url(text: str) -> Cell:
    """Raises ValueError with the end of a sentence that begins with the option's name."""
    url = _URL.fullmatch(text)
    if url is None or re.search(r"\s", text):
        raise ValueError(_MALFORMED)
    written = [each for each in url["nodes"].split(",") if each]
    # Where only some hosts have a login, the likely cause is a comma in a password.
    if len({"@" in each for each in written}) != 1:
        raise ValueError(_MALFORMED)
    options = dict(parse_qsl(url["query"] or ""))
    nodes = tuple(map(_node, written))
    return Cell(nodes, unquote(url["vhost"] or "/"), _tls(options), _delivery_limit(options))


def _node(text: str) -> Node:
    node = _NODE.fullmatch(text)
    if node is None or not 0 < (port := int(node["port"] or 5672)) < 65536:
        raise ValueError(_MALFORMED)
    return Node(node["host"], port, unquote(node["user"] or "guest"), unquote(node["password"] or "guest"))


def _tls(options: dict[str, str]) -> Tls | None:
    ca_file, cert_file, key_file = (_path(options, f"ssl_{each}_file") for each in ("ca", "cert", "key"))
    if not _flag(options, "ssl", default=False):
        if ca_file or cert_file or key_file:
            raise ValueError("names a TLS file that would not be used. Add ssl=true to it.")
        return None
    check_name = _flag(options, "ssl_enforce_hostname_verification", default=True)
    return Tls(ca_file, cert_file, key_file, check_name and ca_file is not None)


def _delivery_limit(options: dict[str, str]) -> int:
    text = options.get("rabbit_quorum_delivery_limit", "0")
    if not re.fullmatch(r"-1|[0-9]{1,10}", text):
        raise ValueError("must give rabbit_quorum_delivery_limit as a whole number, or as -1 for none.")
    return int(text)


def _path(options: dict[str, str], name: str) -> str | None:
    if name in options and not os.path.isabs(options[name]):
        raise ValueError(f"must give {name} as an absolute path.")
    return options.get(name)


def _flag(options: dict[str, str], name: str, default: bool) -> bool:
    word = options.get(name, str(default)).lower()
    if word not in _TRUE + _FALSE:
        raise ValueError(f"must give {name} as true or false.")
    return word in _TRUE
