import json
import subprocess

from orchestra.core.home import OrchestraHome
from orchestra.runs.fleet import fleet_settings
from tests.support import needs
from tests.support.docs import ROOT

FOLDER = ROOT / "examples/fleet"


def test_the_compose_file_points_its_workers_at_a_server_that_only_loopback_reaches():
    command = [needs.program("docker-compose"), "config", "--format", "json"]
    read = subprocess.run(command, cwd=FOLDER, capture_output=True)
    if b"--format" in read.stderr or b"Usage" in read.stderr:
        needs.missing("needs Compose 2 or newer")
    services = json.loads(read.stdout)["services"]
    host, port = fleet_settings(OrchestraHome(FOLDER)).address.split(":")
    assert host in services["worker"]["depends_on"]
    assert {port["target"]: port["host_ip"] for port in services[host]["ports"]} == dict.fromkeys(
        (int(port), 8233), "127.0.0.1"
    )
