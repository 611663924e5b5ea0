"""A write reaches Nova at most once, and only a certain miss is called one."""

import pytest

from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.adapters.openstack.session import Timing
from hacontroller.core.model.facts import Landing, ServiceSettings
from hacontroller.errors import Deposed, NotSent, Refused, Unavailable
from tests.unit import openstack_loopback as lo


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def evacuate(cloud, last_check=lo.wanted):
    return cloud.evacuate(lo.GUEST, Landing.AS_IT_WAS, last_check)


@pytest.mark.parametrize(
    ("landing", "version", "options"),
    [(Landing.AS_IT_WAS, "2.87", {}), (Landing.DISK_CHECKED, "2.13", {"onSharedStorage": True})],
)
def test_evacuate_pins_its_microversion_names_no_host_and_returns_the_request_id(
    nova, landing, version, options
):
    cloud = nova.cloud(compute_default_microversion="2.95")
    assert cloud.evacuate(lo.GUEST, landing, lo.wanted) == "req-new"
    (sent,) = nova.seen(lo.ACT)
    assert sent.headers["OpenStack-API-Version"] == f"compute {version}"
    assert sent.body == {"evacuate": options}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lo.fault(500), Unavailable),
        (lo.proxy_page(502), Unavailable),
        (lo.fault(503, **{"Retry-After": "0"}), Unavailable),
        (lo.proxy_page(504), Unavailable),
        (lo.proxy_page(307, Location=f"/v2.1/servers/{lo.GUEST}/action"), Unavailable),
        (lo.proxy_page(200), Unavailable),
        (lo.proxy_page(404), Unavailable),
        (lo.proxy_page(408), Unavailable),
        (
            lo.Answer(200, None, dict.fromkeys(["x-openstack-request-id", "x-compute-request-id"])),
            Unavailable,
        ),
        (lo.Answer(200, None, {"OpenStack-API-Version": None}), Unavailable),
        (lo.DROP, Unavailable),
        (lo.RESET, Unavailable),
        (lo.CUT_SHORT, Unavailable),
        (lo.fault(401), NotSent),
        (lo.proxy_page(429, **{"Retry-After": "0"}), NotSent),
        (lo.fault(400), Refused),
        (lo.fault(404), Refused),
    ],
)
def test_a_failed_evacuate_was_posted_exactly_once_whatever_clouds_yaml_asks_for(nova, answer, expected):
    nova.routes[lo.ACT] = [answer, lo.Answer(200)]
    with pytest.raises((Unavailable, Refused)) as caught:
        evacuate(nova.cloud(connect_retries=3, status_code_retries=3))
    assert caught.type is expected
    assert len(nova.seen(lo.ACT)) == 1


def test_a_reply_that_never_comes_leaves_the_outcome_unknown(nova):
    nova.routes[lo.ACT] = lo.HANG
    nova.configure(connect_retries=3)
    with pytest.raises(Unavailable, match="did not answer in time") as caught:
        evacuate(NovaCloud("test", Timing(write_seconds=0.2)))
    assert not isinstance(caught.value, NotSent)


@pytest.mark.parametrize(("port", "why"), [(lo.refusing_port, "refused"), (lo.unanswering_port, "timed out")])
def test_a_connection_that_was_never_made_is_not_sent(nova, port, why):
    with port() as number:
        nova.configure(compute_endpoint_override=f"http://127.0.0.1:{number}/v2.1")
        with pytest.raises(NotSent, match=f"Nova at .* cannot be reached: .*{why}"):
            evacuate(NovaCloud("test", Timing(connect_seconds=0.2)))


def test_a_refusal_carries_novas_status_and_words_on_one_line(nova):
    nova.routes[lo.ACT] = lo.fault(409, "Cannot 'evacuate' instance\nwhile it is in vm_state paused")
    with pytest.raises(Refused) as caught:
        evacuate(nova.cloud())
    assert caught.value.status == 409
    assert str(caught.value) == "Cannot 'evacuate' instance while it is in vm_state paused"


WRITES = [
    evacuate,
    lambda cloud, check: cloud.mark_down(lo.COMPUTE1, "fenced", check),
    lambda cloud, check: cloud.set_running(lo.GUEST, True, check),
    lambda cloud, check: cloud.set_service(lo.COMPUTE1, ServiceSettings(False, False, ""), check),
    lambda cloud, check: cloud.reset_state(lo.GUEST, True, check),
    lambda cloud, check: cloud.hard_reboot(lo.GUEST, check),
    lambda cloud, check: cloud.confirm_resize(lo.GUEST, check),
    lambda cloud, check: cloud.delete(lo.GUEST, check),
]


@pytest.mark.parametrize("write", WRITES)
def test_the_last_check_comes_after_the_login_and_only_the_write_follows_it(nova, write):
    calls_at_check = []
    write(nova.cloud(), lambda: calls_at_check.append(list(nova.calls)))
    assert calls_at_check == [nova.calls[:-1]]
    assert nova.calls[-2].route == lo.LOGIN
    assert nova.calls[-1].route in (lo.ACT, lo.MARK_DOWN, lo.DELETE)


@pytest.mark.parametrize("objection", [NotSent("too late"), Deposed()])
@pytest.mark.parametrize("write", WRITES)
def test_nothing_is_sent_when_the_last_check_objects(nova, write, objection):
    def check():
        raise objection

    with pytest.raises(type(objection)) as caught:
        write(nova.cloud(), check)
    assert caught.value is objection
    assert nova.calls[-1].route == lo.LOGIN


@pytest.mark.parametrize("answer", [lo.HANG, lo.DROP, lo.fault(401), lo.proxy_page(503), lo.proxy_page(200)])
def test_without_a_token_nothing_is_checked_or_sent(nova, answer):
    nova.routes[lo.LOGIN] = answer
    checks = []
    with pytest.raises(NotSent, match="Keystone"):
        evacuate(nova.cloud(patience=0.2), lambda: checks.append("checked"))
    assert checks == nova.seen(lo.ACT) == []


def test_a_rejected_token_is_replaced_before_the_next_write(nova):
    nova.routes[lo.ACT] = [lo.fault(401), lo.Answer(200)]
    cloud = nova.cloud()
    with pytest.raises(NotSent):
        evacuate(cloud)
    evacuate(cloud)
    tokens = [sent.headers["X-Auth-Token"] for sent in nova.seen(lo.ACT)]
    assert tokens == ["secret-token-1", "secret-token-2"]


def test_reads_share_a_connection_and_each_write_has_a_new_one(nova):
    cloud = nova.cloud()
    cloud.service_list()
    evacuate(cloud)
    evacuate(cloud)
    read_ports = {call.client_port for call in nova.seen(lo.SERVICES) + nova.seen(lo.HYPERVISORS)}
    write_ports = {call.client_port for call in nova.seen(lo.ACT)}
    assert (len(read_ports), len(write_ports - read_ports)) == (1, 2)


def test_mark_down_forces_down_and_disables_in_one_call_with_a_reason_that_fits(nova):
    nova.cloud().mark_down(lo.COMPUTE1, "é" * 300, lo.wanted)
    (sent,) = nova.seen(lo.MARK_DOWN)
    assert sent.body == {"forced_down": True, "status": "disabled", "disabled_reason": "é" * 255}


@pytest.mark.parametrize(("running", "action"), [(True, "os-start"), (False, "os-stop")])
def test_set_running_starts_or_stops(nova, running, action):
    nova.routes[lo.ACT] = lo.Answer(202)
    nova.cloud().set_running(lo.GUEST, running, lo.wanted)
    assert [sent.body for sent in nova.seen(lo.ACT)] == [{action: None}]


def test_an_odd_guest_id_stays_one_segment_of_the_path(nova):
    with pytest.raises(Unavailable):
        nova.cloud().set_running("a/b?c#d", True, lo.wanted)
    assert nova.calls[-1].route == "POST /v2.1/servers/a%2Fb%3Fc%23d/action"


@pytest.mark.parametrize(
    ("landing", "version", "options"),
    [(Landing.AS_IT_WAS, "2.87", {}), (Landing.DISK_CHECKED, "2.13", {"onSharedStorage": True})],
)
def test_evacuate_names_a_host_without_forcing_it(nova, landing, version, options):
    nova.cloud().evacuate(lo.GUEST, landing, lo.wanted, host="compute2")
    (sent,) = nova.seen(lo.ACT)
    assert sent.headers["OpenStack-API-Version"] == f"compute {version}"
    assert sent.body == {"evacuate": options | {"host": "compute2"}}


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, f"Operation 'evacuate' not supported for vTPM-enabled instance ({lo.GUEST})."),
        (400, "Feature not supported with Ports that have accelerators."),
        (409, "Feature not supported with instances that have shares."),
        (409, f"Cannot 'evacuate' instance {lo.GUEST} while it is in vm_state resized"),
        (409, f"Instance {lo.GUEST} is in an invalid state for 'evacuate'"),
    ],
)
def test_a_guest_that_cannot_move_is_refused_in_novas_whole_words(nova, status, message):
    nova.routes[lo.ACT] = lo.fault(status, message)
    with pytest.raises(Refused) as caught:
        evacuate(nova.cloud())
    assert (caught.value.status, str(caught.value)) == (status, message)


@pytest.mark.parametrize(
    ("settings", "body"),
    [
        (ServiceSettings(False, False, "stale"), {"forced_down": False, "status": "enabled"}),
        (ServiceSettings(False, True, ""), {"forced_down": False, "status": "disabled"}),
        (
            ServiceSettings(True, True, "fan"),
            {"forced_down": True, "status": "disabled", "disabled_reason": "fan"},
        ),
    ],
)
def test_set_service_is_one_call_with_a_reason_only_where_nova_takes_one(nova, settings, body):
    nova.cloud().set_service(lo.COMPUTE1, settings, lo.wanted)
    assert [sent.body for sent in nova.seen(lo.MARK_DOWN)] == [body]


def test_reset_state_hard_reboot_and_confirm_resize_are_one_action_each(nova):
    nova.routes[lo.ACT] = lo.Answer(202)
    cloud = nova.cloud()
    cloud.reset_state(lo.GUEST, True, lo.wanted)
    cloud.reset_state(lo.GUEST, False, lo.wanted)
    cloud.hard_reboot(lo.GUEST, lo.wanted)
    cloud.confirm_resize(lo.GUEST, lo.wanted)
    assert [sent.body for sent in nova.seen(lo.ACT)] == [
        {"os-resetState": {"state": "active"}},
        {"os-resetState": {"state": "error"}},
        {"reboot": {"type": "HARD"}},
        {"confirmResize": None},
    ]


def test_deleting_a_guest_that_is_gone_is_a_normal_end_but_a_proxys_404_is_not(nova):
    nova.routes[lo.DELETE] = [lo.fault(404, f"Instance {lo.GUEST} could not be found."), lo.proxy_page(404)]
    cloud = nova.cloud()
    cloud.delete(lo.GUEST, lo.wanted)
    with pytest.raises(Unavailable):
        cloud.delete(lo.GUEST, lo.wanted)
    assert len(nova.seen(lo.DELETE)) == 2


def test_disable_says_nothing_of_forced_down_so_it_cannot_undo_a_mark_down(nova):
    route = "PUT /v2.1/os-services/disable-log-reason"
    nova.routes[route] = {"service": {}}
    nova.cloud().disable(lo.COMPUTE1, "no storage", lo.wanted)
    (sent,) = (call for call in nova.calls if call.route.startswith("PUT"))
    assert sent.route == route
    assert sent.body == {"host": "compute1", "binary": "nova-compute", "disabled_reason": "no storage"}
