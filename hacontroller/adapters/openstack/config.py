"""Finds one entry of clouds.yaml and checks it, without touching the network."""

import locale
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from keystoneauth1.identity.base import BaseIdentityPlugin
from openstack.config import loader
from openstack.config.cloud_region import CloudRegion

from hacontroller.adapters.openstack.errors import one_line
from hacontroller.errors import UserError
from hafence.text import is_name, option_name, suggest


def load_cloud(name: str) -> CloudRegion:
    clouds_file = _find("OS_CLIENT_CONFIG_FILE", loader.CONFIG_FILES)
    if clouds_file is None:
        raise UserError(
            f'No clouds.yaml was found for the cloud "{name}". '
            "Put one in /etc/openstack, or name it in OS_CLIENT_CONFIG_FILE."
        )
    try:
        return _entry(name, clouds_file, _find("OS_CLIENT_SECURE_FILE", loader.SECURE_FILES))
    except UserError:
        raise
    except Exception as error:  # the SDK meets a bad entry with anything from TypeError to its own errors
        raise UserError(
            f'{clouds_file}: the cloud "{name}" cannot be used: {_cause(error)}. Correct that entry.'
        ) from None


def _cause(error: Exception) -> str:
    """The keys under `auth` become the arguments of a class, so Python's own errors name them."""
    text = one_line(str(error)).rstrip(".")
    if missing := re.search(r"required (positional|keyword-only) arguments?: '(\w+)'", text):
        return f'it has no "{missing[2]}" under "auth"'
    if extra := re.search(r"unexpected keyword argument '(.*?)'", text):
        if extra[1].startswith("application_credential"):
            return 'an application credential needs "auth_type: v3applicationcredential"'
        key = f'"{extra[1]}"' if is_name(extra[1]) else "a key"
        return f'it has {key} under "auth", which its auth_type does not take'
    return text


def _find(variable: str, usual_places: list[str]) -> str | None:
    path = os.environ.get(variable) or next(filter(os.path.exists, usual_places), None)
    if path is not None:
        _require_yaml(path)
    return path


def _require_yaml(path: str) -> None:
    """The SDK passes over a broken file, and logs the line at fault, which may hold a password."""
    try:
        yaml.safe_load(Path(path).read_text(locale.getpreferredencoding(False)))  # as the SDK does
    except UnicodeDecodeError:
        advice = "Save it as UTF-8, and run hacontroller in a UTF-8 locale."
        raise UserError(f"{path} is not text in the encoding of this locale. {advice}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check its path and owner.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{place}: this is not valid YAML. Check its quotes and indentation.") from None


def _entry(name: str, clouds_file: str, secure_file: str | None) -> CloudRegion:
    config = loader.OpenStackConfig(
        config_files=[clouds_file],
        secure_files=[secure_file] if secure_file else [],
        load_envvars=False,  # a stray OS_REGION_NAME must not point us at other hosts
    )
    if name not in config.get_cloud_names():
        hint = suggest(name.lower(), config.get_cloud_names(), "Add it, or correct [openstack] cloud.")
        raise UserError(f'{clouds_file} has no cloud "{name}". {hint}')
    entry = {option_name(str(key)): value for key, value in config.cloud_config["clouds"][name].items()}
    region = config.get_one(name, region_name=_one_region(entry))
    _require_keystone(region)
    _require_account(region.config["auth_type"], region.get_auth_args())
    for service in ("compute", "placement"):
        if override := region.get_endpoint(service):
            _require_url(f"{service}_endpoint_override", override)
    _require_tls_files(region)
    return region


def _one_region(entry: dict[str, Any]) -> str:
    """The SDK would take the first of a list, and prefer `regions` to `region_name`."""
    if entry.get("region_name", "") is None and "regions" not in entry:
        raise ValueError("its region_name has no value")
    named = entry.get("region_name") or []
    names = named if isinstance(named, list) else str(named).split(",")
    if len(names or entry.get("regions") or ()) > 1:
        raise ValueError("it lists several regions, so its region_name must name the one to recover")
    return names[0] if names and entry.get("regions") else ""


def _require_keystone(region: CloudRegion) -> None:
    auth = region.get_auth()
    if not isinstance(auth, BaseIdentityPlugin):
        raise ValueError("its auth_type does not log in to Keystone")
    _require_url("auth_url", auth.auth_url or "")


def _require_url(option: str, text: str) -> None:
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return
    raise ValueError(
        f"its {option} is not a URL such as https://api.example:5000 or https://[2001:db8::1]:5000"
    )


def _require_account(auth_type: str, auth: Mapping[str, object]) -> None:
    """keystoneauth finds these missing only when it logs in, and then with errors like those of an outage."""
    if auth_type in ("password", "v3password"):
        if not (auth.get("username") or auth.get("user_id")):
            raise ValueError('it has no "username" under "auth"')
        if not auth.get("password"):
            raise ValueError('it has no "password" under "auth", and no secure.yaml gives one')


def _require_tls_files(region: CloudRegion) -> None:
    files = {each: os.path.expanduser(region.config.get(each) or "") for each in ("cacert", "cert", "key")}
    for option, path in files.items():
        if path and not os.access(path, os.R_OK):
            raise ValueError(f"its {option}, {path}, cannot be read")
    if not region.get_auth_args()["auth_url"].lower().startswith("https:"):
        return
    verify, _ = region.get_requests_verify_args()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if isinstance(verify, str) and verify and not os.path.isdir(verify):
        try:
            context.load_verify_locations(verify)
        except OSError:
            if files["cacert"]:
                raise ValueError(f"its cacert, {verify}, holds no certificate in PEM form") from None
            raise ValueError('its "verify" must be true or false, without quotes') from None
    if files["cert"]:
        try:
            context.load_cert_chain(files["cert"], files["key"] or None, password="")
        except OSError:
            raise ValueError(
                "its cert and key are not a matching pair in PEM form, with no passphrase"
            ) from None
