"""Tells a mistake about TLS from a server that is down."""

import re
import socket
import ssl

_WAIT_SECONDS = 0.5


def expects_tls(host: str, port: int) -> bool:
    """A TLS port just hangs up on plain text, as a dying server does. This sends only a handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with (
            socket.create_connection((host, port), _WAIT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host),
        ):
            return True
    except (OSError, ValueError) as error:
        return isinstance(error, ssl.SSLError) and "_ALERT_" in str(error)


def met_plain_text(error: BaseException) -> bool:
    return _says(error, "WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE")


def lacks_client_certificate(error: BaseException) -> bool:
    return _says(error, r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA)")


def _says(error: BaseException, pattern: str) -> bool:
    return isinstance(error, ssl.SSLError) and re.search(pattern, str(error)) is not None
