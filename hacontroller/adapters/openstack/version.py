"""Nova's greatest microversion, which is all that its API shows of its release."""

import re

from hacontroller.adapters.openstack import calls
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.errors import Refused, Unavailable


def greatest_microversion(session: OpenStackSession) -> str:
    """Empty if Nova does not tell. It names its range when it refuses one, before it asks any policy."""
    try:
        session.read(calls.aggregates_at("2.9999"), lambda _: None)
    except (Refused, Unavailable) as error:
        if said := re.search(r"maximum is (2\.\d+)", str(error)):
            return said[1]
    return ""
