"""A real Pacemaker in front of the lab, with the shipped example as its resource."""

from contextlib import contextmanager

from tests.lab.rig.place import PASSWORD, REPOSITORY
from tests.pacemaker.cluster import one_node, run
from tests.support.waiting import wait_for

ARRANGEMENTS = ("alone", "after the power device")


@contextmanager
def fencing_compute1(deployment, folder, arrangement):
    example = (REPOSITORY / "config/pacemaker.xml").read_text()
    resource = example.replace("/etc/hacontroller/hacontroller.conf", str(deployment.config_file))
    with one_node(folder):
        _add_resource(folder, resource)
        if in_a_level := arrangement != "alone":
            _add_level(folder, deployment.lab.host("compute1"))
        wait_for("the devices to start", lambda: run("crm_mon", "-1").stdout.count("Started") > in_a_level)
        yield


def _add_resource(folder, xml):
    (folder / "resource.xml").write_text(xml)
    run("cibadmin", "--create", "--scope", "resources", "--xml-file", folder / "resource.xml")


def _add_level(folder, host):
    bmc = {"ip": "127.0.0.1", "ipport": host.bmc_port, "username": "admin", "password": PASSWORD}
    options = bmc | {"lanplus": 1, "cipher": 3, "pcmk_host_list": host.short_name}
    pairs = "".join(f'<nvpair id="o-{name}" name="{name}" value="{text}"/>' for name, text in options.items())
    attributes = f'<instance_attributes id="options">{pairs}</instance_attributes>'
    _add_resource(
        folder, f'<primitive id="bmc" class="stonith" type="fence_ipmilan">{attributes}</primitive>'
    )
    devices = ("--device", "bmc", "--device", "fence-compute-hosts")
    run("stonith_admin", "--register-level", host.short_name, "--index", "1", *devices)
