"""The accounts that hacontroller can be given in place of the admin's password."""

import json
import re
import subprocess

import yaml

from tests.lab.rig import configs
from tests.lab.rig.errors import LabError
from tests.lab.rig.install import INSIDE, PYTHON
from tests.lab.rig.place import PASSWORD, REPOSITORY, Port

NAME = "hacontroller"  # of the user, its project and its role
PAGE = REPOSITORY / "docs" / "install.md"


def documented_policies(project):
    """The rules in the last column of the page's tables, so that the page is what is tested."""
    heading = rf"^\| For \| {project.title()}'s policies, each after `(.+)` \|\n((?:\|.*\n)+)"
    tables = re.findall(heading, PAGE.read_text(), re.MULTILINE)
    if not tables:
        raise LabError(f"{PAGE} has no table of {project.title()}'s policies")
    cells = [(prefix, row.split("|")[-2]) for prefix, rows in tables for row in rows.splitlines()]
    return [prefix + name for prefix, cell in cells for name in re.findall(r"`(.+?)`", cell)]


def write_policies(place):
    for project in ("nova", "placement"):
        command = [PYTHON, INSIDE / "default_policy.py", project]
        defaults = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        rules = {name: f"{defaults[name]} or role:{NAME}" for name in documented_policies(project)}
        if project == "nova":
            rules |= yaml.safe_load(re.search(r"^context_is_admin: .+", PAGE.read_text(), re.MULTILINE)[0])
        configs.policy_file(place, project).write_text(json.dumps(rules, indent=2))


def use_the_narrow_role(lab):
    def create(kind, **fields):
        return lab.api.identity("POST", f"/{kind}s", {kind: {"name": NAME, **fields}})[kind]["id"]

    project, user, role = create("project"), create("user", password=PASSWORD), create("role")
    lab.api.identity("PUT", f"/projects/{project}/users/{user}/roles/{role}")
    login = configs.admin_login(lab.place.url(Port.KEYSTONE)) | {"username": NAME, "project_name": NAME}
    configs.write_cloud(lab.place.clouds_file, auth=login)


def use_an_application_credential(lab):
    [admin] = lab.api.identity("GET", "/users?name=admin")["users"]
    wanted = {"application_credential": {"name": NAME, "roles": [{"name": "admin"}]}}
    made = lab.api.identity("POST", f"/users/{admin['id']}/application_credentials", wanted)
    login = {f"application_credential_{key}": made["application_credential"][key] for key in ("id", "secret")}
    login["auth_url"] = f"{lab.place.url(Port.KEYSTONE)}/v3"
    configs.write_cloud(lab.place.clouds_file, auth_type="v3applicationcredential", auth=login)
