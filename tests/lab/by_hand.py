"""Steps of a recovery, made through the Nova adapter with no controller."""

from hacontroller.core.model.facts import Landing
from tests.support.waiting import wait_for

ONE, TWO, THREE = (f"compute{number}.lab.test" for number in (1, 2, 3))


def wanted():
    """A pre-flight check that has no objection."""


def service(cloud, host):
    return next(found for found in cloud.service_list().services if found.host == host)


def fence(lab, cloud, host):
    lab.host(host).power_off()
    cloud.mark_down(service(cloud, host), "fenced", wanted)


def boot_again(lab, host):
    lab.host(host).power_off()
    lab.host(host).power_on(report_at_once=True)
    lab.wait_for_report(host)


def evacuate(cloud, guest, host, until, landing=Landing.AS_IT_WAS):
    sent = cloud.evacuate(guest, landing, wanted, host)
    return wait_for(
        f"the request to be {until.value}",
        lambda: next((r for r in cloud.trace(guest, ()).requests if (r.id, r.stage) == (sent, until)), None),
        every=0.5,
    )
