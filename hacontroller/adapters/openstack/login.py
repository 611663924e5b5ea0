"""Keeps one Keystone token, and the endpoints that came with it, for every thread."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, cast
from urllib.parse import urlsplit

from keystoneauth1 import exceptions
from keystoneauth1.access import AccessInfo
from keystoneauth1.discover import EndpointData
from keystoneauth1.identity.base import BaseIdentityPlugin
from openstack.config.cloud_region import CloudRegion

from hacontroller.adapters.openstack.errors import (
    Misconfigured,
    describe,
    one_line,
    tls_mistake,
    transport_error,
)
from hacontroller.errors import NotSent

RENEWAL_PAUSE_SECONDS = 30.0


class Api(Enum):
    """The values are the service types in Keystone's catalog."""

    NOVA = "compute"
    PLACEMENT = "placement"
    GLANCE = "image"
    CINDER = "block-storage"  # keystoneauth also finds it by its older names, such as volumev3


_VERSIONS = {Api.NOVA: "v2.1", Api.CINDER: "v3"}


@dataclass(frozen=True)
class Ticket:
    token: str = field(repr=False)
    endpoints: Mapping[Api, str]
    renew_at: float
    project_id: str = ""
    service_types: frozenset[str] = frozenset()  # all that the catalog lists
    roles: frozenset[str] = frozenset()


class Login:
    def __init__(
        self, region: CloudRegion, timeout_seconds: float, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._region = region
        self._auth = cast(BaseIdentityPlugin, region.get_auth())
        self._session = region.get_session()
        self._session.timeout = self._timeout_seconds = timeout_seconds
        self._keystone = describe("Keystone", self._auth.auth_url or "")
        self._monotonic = monotonic
        self._renewing = threading.Lock()
        self._ticket: Ticket | None = None
        self._has_logged_in = False
        self._first_region: str | None = None  # kept, so that a region added later changes nothing

    def ticket(self) -> Ticket:
        """Raises NotSent if there is none to be had."""
        held = self._ticket
        if held is not None and self._monotonic() < held.renew_at:
            return held
        # While one thread renews a token, the others go on with the old one.
        if not self._renewing.acquire(timeout=0 if held else self._timeout_seconds):
            if held is None:
                raise NotSent(f"{self._keystone} did not answer in time")
            return held
        try:
            self._ticket = fresh = self._renewed(self._ticket)
            return fresh
        finally:
            self._renewing.release()

    def drop(self, rejected: Ticket) -> None:
        held = self._ticket
        if held is not None and held.token == rejected.token:
            self._ticket = None

    def _renewed(self, held: Ticket | None) -> Ticket:
        if held is None:
            return self._log_in()
        if self._monotonic() < held.renew_at:
            return held
        try:
            return self._log_in()
        except NotSent:  # the old token serves until Nova turns it away
            return replace(held, renew_at=self._monotonic() + RENEWAL_PAUSE_SECONDS)

    def _log_in(self) -> Ticket:
        try:
            self._auth.invalidate()
            access = self._auth.get_access(self._session)
            self._has_logged_in = True
            endpoints = {api: self._endpoint(api, access) for api in (Api.NOVA, Api.PLACEMENT)}
            with suppress(Misconfigured):  # only selection by image needs it
                endpoints[Api.GLANCE] = self._endpoint(Api.GLANCE, access).removesuffix("/v2")
            with suppress(Misconfigured):  # only storage fencing needs it
                endpoints[Api.CINDER] = self._endpoint(Api.CINDER, access)
            types = frozenset(entry.get("type", "") for entry in access.service_catalog.catalog or ())
            renew_at = self._renewal_time(access)
            roles = frozenset(name.lower() for name in access.role_names or ())
            return Ticket(access.auth_token or "", endpoints, renew_at, access.project_id or "", types, roles)
        except Misconfigured:
            raise
        except Exception as error:  # a malformed reply surfaces as whatever keystoneauth trips over
            raise self._failure(error) from None

    def _renewal_time(self, access: AccessInfo) -> float:
        """At half its life, since Nova goes on using our token for as long as a rebuild takes."""
        life_seconds = access.expires.timestamp() - time.time() if access.expires else 0.0
        return self._monotonic() + max(life_seconds / 2, RENEWAL_PAUSE_SECONDS)

    def _endpoint(self, api: Api, access: AccessInfo) -> str:
        url = self._region.get_endpoint(api.value) or self._from_catalog(api, access)
        url = url.replace("%(project_id)s", access.project_id or "").rstrip("/")
        unversioned = api in _VERSIONS and not re.search(r"/v\d(\.\d+)?(/|$)", urlsplit(url).path)
        return f"{url}/{_VERSIONS[api]}" if unversioned else url

    def _from_catalog(self, api: Api, access: AccessInfo) -> str:
        wanted: dict[str, Any] = {
            "service_type": api.value,
            "service_name": self._region.get_service_name(api.value),
            "interface": self._region.get_interface(api.value) or "public",
        }
        try:
            listed = access.service_catalog.get_endpoint_data_list(**wanted)
            region = self._region.get_region_name(api.value) or self._only_region(api, listed)
            url = access.service_catalog.url_for(**wanted, region_name=region)
        except exceptions.CatalogException:
            raise Misconfigured(
                f'{self._keystone} lists no {api.value} endpoint for the cloud "{self._region.name}". '
                f"Check its project, region_name and interface in clouds.yaml.{_on_offer(api, access)}"
            ) from None
        return str(url)

    def _only_region(self, api: Api, listed: Iterable[EndpointData]) -> str | None:
        regions = {endpoint.region_name or "" for endpoint in listed}
        if self._first_region in regions:
            return self._first_region
        if len(regions) > 1:
            names = one_line(", ".join(sorted(regions)))
            raise Misconfigured(
                f"{self._keystone} lists {api.value} in several regions ({names}), "
                f'and the cloud "{self._region.name}" names none. Set its region_name in clouds.yaml.'
            )
        only = next(iter(regions), None)
        self._first_region = self._first_region or only
        return only

    def _failure(self, error: Exception) -> NotSent:
        cause = error.__context__ if isinstance(error, exceptions.DiscoveryFailure) else error
        is_keystones = isinstance(cause, exceptions.HttpError) and cause.request_id
        if not (self._has_logged_in or is_keystones):
            url = self._auth.auth_url or ""
            if mistake := tls_mistake(self._keystone, url, "auth_url in clouds.yaml", error):
                return mistake
        if isinstance(cause, exceptions.HttpError):
            return self._rejection(cause)
        failure = transport_error(self._keystone, error)
        return failure if isinstance(failure, NotSent) else NotSent(str(failure))

    def _rejection(self, error: exceptions.HttpError) -> NotSent:
        """Keystone's own message is left out: it can quote the credentials that it was sent."""
        status = error.http_status
        if status in (400, 401, 403):
            return Misconfigured(
                f'{self._keystone} refused the credentials of the cloud "{self._region.name}" ({status}). '
                "Check its user, password, project and domains in clouds.yaml, and put quotes around the "
                "password."
            )
        if status == 404 and error.request_id:  # a proxy's 404 has none, and may mean only an outage
            return Misconfigured(f"{self._keystone} has no such path (404). Check auth_url in clouds.yaml.")
        if status in (404, 405):
            return NotSent(
                f"{self._keystone} answered {status}, and the reply seems to come from a proxy or another "
                "service. Check the port and the path of auth_url in clouds.yaml. If they are right, the "
                "proxy in front of Keystone cannot reach it."
            )
        return NotSent(f"{self._keystone} answered {status}")


def _on_offer(api: Api, access: AccessInfo) -> str:
    """What region_name and interface could be."""
    endpoints = access.service_catalog.get_endpoint_data_list(service_type=api.value)
    offers = sorted({f"{each.interface} in {each.region_name}" for each in endpoints})
    return f" Keystone has: {one_line(', '.join(offers))}." if offers else ""
