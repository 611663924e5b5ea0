"""Finds the cause when fence_redfish fails. That agent says the same for a wrong password and a wrong URI."""

import json
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress

import requests
import urllib3

from hafence.background import begin
from hafence.trouble import ASK_SECONDS, CHECK_ADDRESS, UNKNOWN_NAME, Trouble

Options = Mapping[str, str]

_MAX_BYTES = 256 * 1024
_MOST_SHOWN = 4
_OR_INSECURE = 'To skip the verification, give the device "ssl_insecure: 1".'
_IF_RIGHT = f"{CHECK_ADDRESS} If they are right, the BMC or the network to it is down."
COMPLAINTS = {
    "ProxyError": Trouble(
        "the proxy in https_proxy does not connect to the BMC", "Add the BMC's address to no_proxy."
    ),
    "certificate has expired|certificate is not yet valid": Trouble(
        "the BMC's certificate has expired, or is not valid yet", f"Renew it. {_OR_INSECURE}"
    ),
    "doesn't match|(hostname|address) mismatch": Trouble(
        "the BMC's certificate is for another name", f'Write the name that it has in "ip". {_OR_INSECURE}'
    ),
    "CERTIFICATE_VERIFY_FAILED": Trouble(
        "the BMC's certificate is not trusted",
        f"Add its authority to the system's trusted certificates on each controller. {_OR_INSECURE}",
    ),
    "WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE": Trouble(
        "that port does not use TLS, and fence_redfish uses only HTTPS",
        'Set "ipport" to the BMC\'s HTTPS port, usually 443.',
    ),
    "UNSUPPORTED_PROTOCOL|PROTOCOL_VERSION|HANDSHAKE_FAILURE|KEY_TOO_SMALL|CERTIFICATE_REQUIRED": Trouble(
        "the BMC and this machine cannot agree on TLS",
        "Let the BMC use TLS 1.2 or later with no client certificate, or use fence_ipmilan.",
    ),
    "Name or service not known|name resolution|No address associated": UNKNOWN_NAME,
    "Connection refused": Trouble("the connection was refused", _IF_RIGHT),
    "No route to host|Network is unreachable": Trouble("there is no route to the BMC", _IF_RIGHT),
}
VAGUE_COMPLAINTS = {
    "Unable to get PowerState|Expecting value|KeyError": Trouble(
        'the BMC answers with no power state, so the password or "systems_uri" may be wrong',
        'Check "username", "password" and "systems_uri" in the devices file.',
    )
}
_NOT_REDFISH = Trouble("a web server answers there, but not as Redfish", f"{CHECK_ADDRESS} Turn Redfish on.")


def ask(options: Options) -> Trouble | None:
    """Repeats the agent's request, for the HTTP status that the agent leaves out."""
    with suppress(Exception):  # the agent's own words are then all that is known
        return begin(_ask, options).result(ASK_SECONDS)
    return None


def doubt(options: Options) -> Trouble | None:
    """With no systems_uri, the agent switches the last system in the BMC's list."""
    with suppress(Exception):  # a BMC that fails is reported by its status
        if "systems_uri" not in options and (found := begin(_systems, options).result(ASK_SECONDS)[1])[1:]:
            return Trouble(
                f"the BMC has {len(found)} systems, and fence_redfish would switch the last, {found[-1]}",
                f'Set "systems_uri" to this host\'s system. {_listing(found)}',
            )
    return None


def _ask(options: Options) -> Trouble | None:
    uri = options.get("systems_uri")
    status, body = _get(options, uri) if uri else (200, None)
    if status not in (200, 400, 404):
        return _refusal(status)
    if isinstance(body, dict) and isinstance(body.get("PowerState"), str):
        return None
    listed, systems = _systems(options)
    if listed not in (200, 400, 404):
        return _refusal(listed)
    if not systems:
        return _NOT_REDFISH
    if not uri:
        return None
    if uri.rstrip("/") in (each.rstrip("/") for each in systems):
        return Trouble("the BMC gives no power state for that system", "Reset the BMC if this lasts.")
    return Trouble('the BMC has no system at that "systems_uri"', f"Correct it. {_listing(systems)}")


def _refusal(status: int) -> Trouble:
    if status == 401:
        remedy = (
            'Correct "username" and "password" in the devices file, and see that the account is not locked.'
        )
        return Trouble("the BMC refused the username or password (HTTP 401)", remedy)
    if status == 403:
        remedy = "On the BMC, let it use Redfish and control the power. Its password may also have expired."
        return Trouble("the BMC does not let this account read the system (HTTP 403)", remedy)
    return Trouble(f"the BMC is busy or out of order (HTTP {status})", "Reset the BMC if this lasts.")


def _listing(systems: list[str]) -> str:
    return f"The BMC has {', '.join(systems[:_MOST_SHOWN])}{' and others' if systems[_MOST_SHOWN:] else ''}."


def _systems(options: Options) -> tuple[int, list[str]]:
    status, body = _get(options, options.get("redfish_uri", "/redfish/v1").rstrip("/") + "/Systems")
    members = body.get("Members", ()) if isinstance(body, dict) else ()
    uris = [str(member.get("@odata.id")) for member in members]
    return status, [uri for uri in uris if re.fullmatch(r"/[!-~]{1,100}", uri)]


def _get(options: Options, path: str) -> tuple[int, object]:
    """The agent runs on the system's Python, so it trusts the system's authorities, and not certifi's."""
    trusted = os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile or True
    if "ssl_insecure" in options:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    with requests.get(
        f"https://{options['ip']}:{options.get('ipport', 443)}{path}",
        auth=(options["username"], options["password"]),
        headers={"Accept": "application/json", "OData-Version": "4.0"},
        verify=False if "ssl_insecure" in options else trusted,
        timeout=ASK_SECONDS,
        stream=True,
    ) as reply:
        with suppress(ValueError):
            return reply.status_code, json.loads(reply.raw.read(_MAX_BYTES, decode_content=True))
        return reply.status_code, None
