"""Turns hacontroller.conf into checked settings."""

import os
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hacontroller.adapters.etcd.claims import MOST_CHECKS
from hacontroller.config.options import OPTIONS, Option
from hacontroller.config.syntax import Assignment, read_assignments
from hacontroller.core.model.claims import MOST_STORAGES
from hacontroller.core.model.policy import Policy
from hacontroller.errors import UserError
from hacontroller.settings import AgentSettings, CephSettings, ControllerSettings, EtcdSettings
from hafence.text import BadFile, Place, flaw_in, read_password

DEFAULT_PATH = Path("/etc/hacontroller/hacontroller.conf")

_TLS_FILES = ("ca_file", "cert_file", "key_file")
_Values = dict[str, Any]  # by key, with None for an option that is not set and has no default
_Places = dict[str, Place]  # of the options that are set


def load_etcd(path: Path | None) -> EtcdSettings:
    """A bad value in another section must not stop a heartbeat or a command, so none is looked at."""
    options = (each for each in OPTIONS if each.section == "etcd")
    try:
        return _etcd(*_read(path or DEFAULT_PATH, options, forgiven="agent"))
    except BadFile as error:
        raise UserError(str(error)) from None


def load_keep_days(path: Path | None) -> float:
    options = (each for each in OPTIONS if each.key == "keep_days")
    try:
        values, _ = _read(path or DEFAULT_PATH, options, forgiven="agent")
    except BadFile as error:
        raise UserError(str(error)) from None
    return float(values["keep_days"] or Policy.keep_days)


def load_agent(path: Path | None) -> AgentSettings:
    try:
        values, places = _read(path or DEFAULT_PATH, (each for each in OPTIONS if each.section == "agent"))
        checks = tuple(dict.fromkeys(values["storage_check"] or ()))  # a line that is repeated counts once
        if len(checks) > MOST_CHECKS or len({check.storage for check in checks}) > MOST_STORAGES:
            message = (
                f"there may be up to {MOST_CHECKS} checks, of up to {MOST_STORAGES} storages. Remove some."
            )
            raise places["storage_check"].error(message)
    except BadFile as error:
        raise UserError(str(error)) from None
    networks, on_ceph = values["storage_networks"] or (), bool(values["ephemeral_disks_on_ceph"])
    return AgentSettings(networks, on_ceph, checks, values["libvirt_uri"])


def load_controller(path: Path | None) -> ControllerSettings:
    path = path or DEFAULT_PATH
    try:
        values, places = _read(path, OPTIONS)
        etcd = _etcd(values, places)
        ceph = _ceph(values, places) if values["storage_fencing"] else None
    except BadFile as error:
        raise UserError(str(error)) from None
    policy = {each.policy: values[each.key] for each in OPTIONS if each.policy and each.key in places}
    return ControllerSettings(
        name=values["name"] or socket.gethostname(),
        etcd=etcd,
        cloud=values["cloud"],
        devices_file=Place(path).resolve(values["devices_file"]),
        fence_timeout=values["timeout"],
        listen=values["listen"],
        policy=Policy(**policy),
        transport_urls=values["transport_url"] or (),
        kdump_listen=values["kdump_listen"] or ControllerSettings.kdump_listen,
        ceph=ceph,
    )


def _read(path: Path, options: Iterable[Option], forgiven: str | None = None) -> tuple[_Values, _Places]:
    assignments = read_assignments(path, forgiven)
    values: _Values = {}
    places: _Places = {}
    for option in options:
        if given := [each for each in assignments.get(option.key, ()) if each.text]:
            parsed = tuple(_parse(option, each) for each in given)
            values[option.key] = parsed if option.repeatable else parsed[0]
            places[option.key] = given[0].place
        elif option.needed:
            raise Place(path).error(f'[{option.section}] needs "{option.key}". Set it to {option.needed}.')
        else:
            values[option.key] = option.default and option.parse(option.default)
    return values, places


def _parse(option: Option, assignment: Assignment) -> object:
    if flaw := flaw_in(assignment.text):
        raise assignment.place.error(f'"{option.key}" {flaw}')
    try:
        return option.parse(assignment.text)
    except ValueError as error:
        raise assignment.place.error(f'"{option.key}" {error}') from None


def _etcd(values: _Values, places: _Places) -> EtcdSettings:
    if values["key_file"] and not values["cert_file"]:
        raise places["key_file"].error('"key_file" is of no use alone. Set "cert_file" too.')
    password = _password(values, places)
    tls = {key: _tls_file(key, values, places[key]) for key in _TLS_FILES if key in places}
    return EtcdSettings(values["endpoints"], values["prefix"], values["username"], password, **tls)


def _password(values: _Values, places: _Places) -> str | None:
    password, file = values["password"], values["password_file"]
    place = places.get("password_file") or places.get("password")
    if place is None:
        if values["username"]:
            raise places["username"].error('"username" needs "password" or "password_file". Add one.')
        return None
    if password and file:
        raise place.error('[etcd] has both "password" and "password_file". Keep one.')
    if not values["username"]:
        raise place.error('[etcd] has a password and no "username". Add it.')
    return password or read_password(file, place)


def _ceph(values: _Values, places: _Places) -> CephSettings:
    config = _readable(values["config_file"], places.get("config_file", places["storage_fencing"]))
    keyring = _readable(values["keyring_file"], places["keyring_file"]) if values["keyring_file"] else None
    return CephSettings(config, values["user"], keyring)


def _tls_file(key: str, values: _Values, place: Place) -> Path:
    if any(url.startswith("http:") for url in values["endpoints"]):
        raise place.error(f'"{key}" is set, but an http:// endpoint would not use it. Write https://.')
    return _readable(values[key], place)


def _readable(name: str, place: Place) -> Path:
    path = place.resolve(name)
    if not (os.access(path, os.R_OK) and path.is_file()):
        raise place.error(f"cannot read {path}. Check the path, and that this user may read the file.")
    return path
