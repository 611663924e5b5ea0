"""The example inventory, through real Ansible, with passwords that Ansible or YAML could take for more."""

import shutil

import pytest
import yaml

from hacontroller.config.file import load_controller
from tests.deploy.images import run
from tests.operations.scraping import ROOT
from tests.support.packages import require
from tests.support.processes import clean_environment

pytestmark = pytest.mark.slow

ROLE = ROOT / "deploy/ansible/roles/hacontroller"
PASSWORD = "0{{ 7 * 7 }} {# é \\n ' $x"


@pytest.mark.parametrize("kept", ["in a vault", "as unsafe"])
def test_passwords_reach_the_files_as_written(kept, tmp_path):
    def ansible(*words):
        return run(*words, "--vault-password-file=key", cwd=tmp_path, env=environment, input="")

    require("ansible-core")
    environment = clean_environment(LC_ALL="C.UTF-8", ANSIBLE_LOCAL_TEMP=tmp_path)
    (tmp_path / "key").write_text("key")
    (tmp_path / "etcd-ca.pem").write_text("certificate")
    written = "!unsafe '" + PASSWORD.replace("'", "''") + "'"
    if kept == "in a vault":
        lines = ansible("ansible-vault", "encrypt_string", PASSWORD).splitlines()[1:]
        written = '!vault "' + "\\n".join(line.strip() for line in lines) + '"'
    example = (ROLE.parents[1] / "inventory.example.yml").read_text()
    (tmp_path / "inventory.yml").write_text(
        example.replace("change-me", written).replace("/srv/hacontroller", str(tmp_path))
    )
    shutil.copytree(ROLE / "filter_plugins", tmp_path / "filter_plugins")
    [block] = yaml.safe_load((ROLE / "tasks/controller.yml").read_text())
    copy = {"content": "{{ _hacontroller_texts[item] }}", "dest": f"{tmp_path}/{{{{ item }}}}"}
    play = {"hosts": "control1", "connection": "local", "gather_facts": False}
    play["vars"] = block["vars"] | {"hacontroller_controller_files": {}}
    play["tasks"] = [{"copy": copy, "loop": "{{ _hacontroller_texts | list }}"}]
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))

    ansible("ansible-playbook", "-i", "inventory.yml", "play.yml")

    assert load_controller(tmp_path / "hacontroller.conf").etcd.password == PASSWORD
    hosts = yaml.safe_load((tmp_path / "fencing.yaml").read_text())["hosts"]
    assert {name: device["password"] for name, device in hosts.items()} == {
        "compute1": PASSWORD,
        "compute2.example.org": PASSWORD,
    }
