"""Finds out what is wrong with the TLS settings, in words that name the setting."""

import socket
import ssl
from pathlib import Path
from typing import NoReturn

import requests

from hacontroller.errors import UserError
from hacontroller.settings import EtcdSettings

_ALERT_WAIT_SECONDS = 0.5


def listen_for_refusal(host: str, port: int, settings: EtcdSettings) -> OSError | None:
    """Shake hands and send nothing.

    TLS 1.3 refuses a client's certificate only after the handshake. A request is on its way by then,
    and the reset that it provokes usually swallows the reason.
    """
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or requests.utils.DEFAULT_CA_BUNDLE_PATH)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        with (
            socket.create_connection((host, port), _ALERT_WAIT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host) as secured,
        ):
            secured.recv(1)
    except OSError as error:
        return error
    return None


def check_tls_files(settings: EtcdSettings) -> None:
    if settings.key_file and not settings.cert_file:
        raise UserError("[etcd] key_file is set without cert_file. Set both or neither.")
    for option in ("ca_file", "cert_file", "key_file"):
        if path := getattr(settings, option):
            _check_readable(option, path)
    if settings.ca_file:
        _check_authority(settings.ca_file)
    if settings.cert_file:
        _check_identity(settings.cert_file, settings.key_file)


def _check_readable(option: str, path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise UserError(
            f"[etcd] {option}: cannot read {path} ({error.strerror}). Check its path and its mode."
        ) from None


def _check_authority(ca_file: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
    except ssl.SSLError:
        raise UserError(f"[etcd] ca_file: {ca_file} holds no certificate. Give etcd's CA as PEM.") from None


def _check_identity(cert_file: Path, key_file: Path | None) -> None:
    def refuse_to_prompt() -> NoReturn:
        raise UserError("[etcd] key_file has a passphrase. Remove it, and protect the file by its mode.")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert_file, key_file, refuse_to_prompt)
    except ssl.SSLError:
        raise UserError(
            "[etcd] cert_file and key_file are not a certificate and its key. Give a matching pair as PEM."
        ) from None
