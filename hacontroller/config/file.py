"""Turns hacontroller.conf into checked settings."""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oslo_config import cfg

from hacontroller.config.options import OPTIONS, Option
from hacontroller.config.syntax import Assignment, read_assignments
from hacontroller.core.model.policy import Policy
from hacontroller.errors import UserError
from hacontroller.settings import ControllerSettings, EtcdSettings
from hafence.text import BadFile, Place, flaw_in, read_password

DEFAULT_PATH = Path("/etc/hacontroller/hacontroller.conf")


def load_etcd(path: Path | None) -> EtcdSettings:
    """A bad value in another section must not stop a heartbeat or a command, so none is looked at."""
    with _as_user_error():
        return _etcd(_Config(path or DEFAULT_PATH, [each for each in OPTIONS if each.section == "etcd"]))


def load_controller(path: Path | None) -> ControllerSettings:
    with _as_user_error():
        config = _Config(path or DEFAULT_PATH, OPTIONS)
        return ControllerSettings(
            name=config.get("DEFAULT", "name") or socket.gethostname(),
            etcd=_etcd(config),
            cloud=config.get("openstack", "cloud"),
            devices_file=config.file.resolve(config.get("fencing", "devices_file")),
            fence_timeout=config.get("fencing", "timeout"),
            listen=config.get("http", "listen"),
            policy=_policy(config),
            transport_urls=tuple(config.get("recovery", "transport_url") or ()),
            kdump_listen=config.get("fencing", "kdump_listen") or ControllerSettings.kdump_listen,
        )


@contextlib.contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise UserError(str(error)) from None


class _LiteralOpts(cfg.ConfigOpts):
    def _substitute(self, value: Any, group: Any = None, namespace: Any = None) -> Any:
        """oslo.config would expand a `$` in a password, and has no switch or full escape for that."""
        return value


class _Config:
    """The values of some options, each with the line that set it."""

    def __init__(self, path: Path, options: Sequence[Option]) -> None:
        self.file = Place(path)
        self._places: dict[tuple[str, str], Place] = {}
        self._opts = _LiteralOpts()
        self._opts(
            args=[], prog="hacontroller", default_config_files=[], default_config_dirs=[], use_env=False
        )
        assignments = read_assignments(path)
        for option in options:
            self._set(option, [each for each in assignments.get(option, ()) if each.text])

    def get(self, section: str, key: str) -> Any:
        return self._opts[section][key]

    def place(self, section: str, key: str) -> Place:
        return self._places.get((section, key), self.file)

    def _set(self, option: Option, given: list[Assignment]) -> None:
        kind: Any = cfg.MultiOpt if option.repeatable else cfg.Opt
        self._opts.register_opt(kind(option.key, option.parse, secret=option.secret), option.section)
        if option.needed and not given:
            raise self.file.error(f'[{option.section}] needs "{option.key}". Set it to {option.needed}.')
        if option.default:
            self._opts.set_default(option.key, option.default, option.section)
        for count, assignment in enumerate(given, 1):
            texts = [each.text for each in given[:count]]
            self._override(option, assignment, texts if option.repeatable else assignment.text)

    def _override(self, option: Option, assignment: Assignment, value: str | list[str]) -> None:
        self._places[option.section, option.key] = assignment.place
        if flaw := flaw_in(assignment.text):
            raise assignment.place.error(f'"{option.key}" {flaw}')
        try:
            self._opts.set_override(option.key, value, option.section)
        except ValueError as error:
            raise assignment.place.error(f'"{option.key}" {error}') from None


def _policy(config: _Config) -> Policy:
    values = {option.policy: config.get(option.section, option.key) for option in OPTIONS if option.policy}
    return Policy(**{field: value for field, value in values.items() if value is not None})


def _etcd(config: _Config) -> EtcdSettings:
    if config.get("etcd", "key_file") and not config.get("etcd", "cert_file"):
        raise config.place("etcd", "key_file").error('"key_file" is of no use alone. Set "cert_file" too.')
    return EtcdSettings(
        endpoints=config.get("etcd", "endpoints"),
        prefix=config.get("etcd", "prefix"),
        username=config.get("etcd", "username"),
        password=_etcd_password(config),
        ca_file=_tls_file(config, "ca_file"),
        cert_file=_tls_file(config, "cert_file"),
        key_file=_tls_file(config, "key_file"),
    )


def _etcd_password(config: _Config) -> str | None:
    username, password, file = (config.get("etcd", key) for key in ("username", "password", "password_file"))
    place = config.place("etcd", "password_file" if file else "password")
    if password and file:
        raise place.error('[etcd] has both "password" and "password_file". Keep one.')
    if (password or file) and not username:
        raise place.error('[etcd] has a password and no "username". Add it.')
    if username and not (password or file):
        raise config.place("etcd", "username").error(
            '"username" needs "password" or "password_file". Add one.'
        )
    return read_password(file, place) if file else password


def _tls_file(config: _Config, key: str) -> Path | None:
    if not (written := config.get("etcd", key)):
        return None
    place = config.place("etcd", key)
    path = place.resolve(written)
    if any(url.startswith("http:") for url in config.get("etcd", "endpoints")):
        raise place.error(f'"{key}" is set, but an http:// endpoint would not use it. Write https://.')
    if not (os.access(path, os.R_OK) and path.is_file()):
        raise place.error(f"cannot read {path}. Check the path, and that this user may read the file.")
    return path
