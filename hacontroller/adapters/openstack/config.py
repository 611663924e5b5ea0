"""Finds one entry of clouds.yaml and checks it, without touching the network."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from keystoneauth1.identity.base import BaseIdentityPlugin
from openstack.config import loader
from openstack.config.cloud_region import CloudRegion

from hacontroller.adapters.openstack.errors import one_line
from hacontroller.errors import UserError
from hafence.text import suggest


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
            f'{clouds_file}: the cloud "{name}" cannot be used: {one_line(str(error))}. Correct that entry.'
        ) from None


def _find(variable: str, usual_places: list[str]) -> str | None:
    path = os.environ.get(variable) or next(filter(os.path.exists, usual_places), None)
    if path is not None:
        _require_yaml(path)
    return path


def _require_yaml(path: str) -> None:
    """The SDK passes over a broken file, and logs the line at fault, which may hold a password."""
    try:
        yaml.safe_load(Path(path).read_bytes())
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
    region = config.get_one(name)
    _require_keystone(region)
    _require_tls_files(region)
    return region


def _require_keystone(region: CloudRegion) -> None:
    auth = region.get_auth()
    if not isinstance(auth, BaseIdentityPlugin):
        raise ValueError("its auth_type does not log in to Keystone")
    url = urlsplit(auth.auth_url or "")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("its auth_url is not an http or https address")


def _require_tls_files(region: CloudRegion) -> None:
    for option in ("cacert", "cert", "key"):
        path = region.config.get(option)
        if path and not os.access(os.path.expanduser(path), os.R_OK):
            raise ValueError(f"its {option}, {path}, cannot be read")
