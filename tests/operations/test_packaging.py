"""What is installed, and what it can write out."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hacontroller.cli.main import main
from tests.operations.scraping import ROOT
from tests.support.packages import cannot_run

USUAL = "/opt/hacontroller/bin/hacontroller"


def shipped(root):
    paths = (path for folder in ("config", "systemd", "deploy") for path in (root / folder).rglob("*"))
    files = (path for path in (*paths, root / "Containerfile") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(root)): path.read_text() for path in files}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_write_files_adds_what_is_missing_and_overwrites_nothing(tmp_path, capsys):
    assert main(["write-files", str(tmp_path)]) == 0
    assert shipped(tmp_path) == shipped(ROOT)
    (tmp_path / "config/alerts.yaml").write_text("mine")
    (tmp_path / "config/dashboard.json").unlink()
    assert main(["write-files", str(tmp_path)]) == 0
    assert shipped(tmp_path) == shipped(ROOT) | {"config/alerts.yaml": "mine"}
    assert f"kept  {tmp_path}/config/alerts.yaml" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("program", "named"),
    [
        ("/usr/local/bin/hacontroller",) * 2,
        ("/home/ann/bin/hacontroller", USUAL),
        ("/srv/a b/hacontroller", USUAL),
    ],
)
def test_the_units_name_this_copy_if_they_can_run_it(program, named, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [program])
    main(["write-files", str(tmp_path)])
    assert f"ExecStart={named} run\n" in (tmp_path / "systemd/hacontroller.service").read_text()
    assert ("cannot run the program" in capsys.readouterr().err) == (named != program)


def test_a_folder_that_cannot_be_written_is_named(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["write-files", str(tmp_path / "file")]) == 2
    assert f"cannot write {tmp_path}/file/config/" in capsys.readouterr().err


@pytest.fixture(scope="module")
def uv():
    found = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    return found or cannot_run("uv is not installed")


@pytest.fixture(scope="module")
def wheel(uv, tmp_path_factory):
    """Built by way of the source archive, so that is tried too."""
    folder = tmp_path_factory.mktemp("dist")
    run(uv, "build", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
def test_the_wheel_installs_no_top_level_fencing_config_or_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"hacontroller", "hafence"}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_outside_the_checkout(source, uv, wheel, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        cannot_run("this is not a git checkout")
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip() if source == "git" else None
    run(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(
        uv,
        "pip",
        "install",
        "--python",
        "venv",
        f"git+{ROOT.as_uri()}@{commit}" if commit else wheel,
        cwd=tmp_path,
    )
    program = tmp_path / "venv/bin/hacontroller"
    run(program, "write-files", "out", cwd=tmp_path)
    assert {
        "config/alerts.yaml",
        "config/fencing.yaml",
        "systemd/hacontroller.service",
        "deploy/ansible/site.yml",
    } <= {*shipped(tmp_path / "out")}
    assert "host confirm-fenced" in run(program, "explain", "power-off-fails", cwd=tmp_path)
    assert "every promise held" in run(program, "simulate", "host-goes-off", cwd=tmp_path)
    daemons = "import hacontroller.daemon.service, hacontroller.agent.heartbeat"
    run(tmp_path / "venv/bin/python", "-I", "-c", daemons, cwd=tmp_path)
