"""A real Pacemaker fences a host through fence_hacontroller."""

import pytest

from tests.lab import scenes
from tests.lab.rig.place import PASSWORD, REPOSITORY
from tests.pacemaker.cluster import one_node, run
from tests.support.waiting import wait_for


def add_resource(folder, xml):
    (folder / "resource.xml").write_text(xml)
    run("cibadmin", "--create", "--scope", "resources", "--xml-file", folder / "resource.xml")


def add_level(folder, host):
    bmc = {"ip": "127.0.0.1", "ipport": host.bmc_port, "username": "admin", "password": PASSWORD}
    options = bmc | {"lanplus": 1, "cipher": 3, "pcmk_host_list": host.short_name}
    pairs = "".join(f'<nvpair id="o-{name}" name="{name}" value="{text}"/>' for name, text in options.items())
    attributes = f'<instance_attributes id="options">{pairs}</instance_attributes>'
    add_resource(folder, f'<primitive id="bmc" class="stonith" type="fence_ipmilan">{attributes}</primitive>')
    devices = ("--device", "bmc", "--device", "fence-compute-hosts")
    run("stonith_admin", "--register-level", host.short_name, "--index", "1", *devices)


@pytest.fixture(params=["alone", "after the power device"])
def pacemaker(request, lab, deployment, tmp_path):
    """With the shipped example as its resource."""
    example = (REPOSITORY / "config/pacemaker.xml").read_text()
    resource = example.replace("/etc/hacontroller/hacontroller.conf", str(deployment.config_file))
    with one_node(tmp_path):
        add_resource(tmp_path, resource)
        if in_a_level := request.param != "alone":
            add_level(tmp_path, lab.host("compute1"))
        wait_for("the devices to start", lambda: run("crm_mon", "-1").stdout.count("Started") > in_a_level)
        yield


@pytest.mark.slow
def test_host_fenced_through_stonith_admin_is_off_before_each_guest_gets_one_call(
    lab, deployment, pacemaker, stopwatch
):
    guests = scenes.watched_guests(deployment, 3)
    option = f"config_file={deployment.config_file}"
    run("stonith_admin", "--validate", "--agent", "fence_hacontroller", "--option", option)

    stopwatch.start()
    run("stonith_admin", "--fence", "compute1")
    assert scenes.powered_off(lab) == ["compute1"]
    scenes.wait_for_recovery(deployment, guests)

    [power_off] = lab.events("power-off")
    stopwatch.note("power-off", power_off.at)
    stopwatch.note_recovery()
    assert power_off.at < lab.evacuate_calls()[0].at
    assert "Pacemaker on" in deployment.controllers["ha1"].log()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
