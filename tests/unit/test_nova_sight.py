"""Nova gives an account that is not an admin a 404 for the guests of other projects."""

import pytest

from hacontroller.errors import Refused, UserError
from hacontroller.foresight.findings import Level
from tests.unit import openstack_loopback as lo

NOT_FOUND = lo.fault(404, f"Instance {lo.GUEST} could not be found.")


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        server.roles = ["hacontroller"]
        server.routes |= dict.fromkeys((lo.SERVER, lo.ACTIONS, lo.ACT), NOT_FOUND)
        yield server


def test_a_guest_that_is_hidden_from_the_account_is_not_taken_for_deleted(nova):
    cloud = nova.cloud()
    for read in (cloud.guest, cloud.had_unanswered_start, lambda guest: cloud.trace(guest, ())):
        with pytest.raises(Refused, match="hides it from this account"):
            read(lo.GUEST)


def test_a_guest_that_is_in_no_list_either_is_deleted(nova):
    nova.routes[lo.SERVERS] = {"servers": []}
    assert nova.cloud().trace(lo.GUEST, ()).guest is None
    assert nova.seen(lo.SERVERS)[0].query == {"all_tenants": "1", "uuid": lo.GUEST}


def test_start_up_and_check_name_the_rule_that_is_missing(nova):
    with pytest.raises(UserError, match="context_is_admin"):
        nova.cloud().verify()
    [finding] = (each for each in nova.cloud().examine() if "context_is_admin" in each.remedy)
    assert finding.level is Level.FAULT
