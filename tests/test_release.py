import subprocess
from pathlib import Path

import yaml

from tests.support.needs import program

ROOT = Path(__file__).parents[1]
WORKFLOW = ROOT / ".github/workflows/release.yml"


def test_the_workflow_passes_actionlint():
    def lint(text):
        command = [program("actionlint"), "-oneline", "-"]
        return subprocess.run(command, input=text, capture_output=True, text=True).stdout

    assert lint(WORKFLOW.read_text()) == ""
    assert "built" in lint(WORKFLOW.read_text().replace("needs: build", "needs: built"))


def test_the_job_that_may_publish_runs_none_of_the_project_s_code():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    [publisher] = [job for job in jobs.values() if "id-token" in job["permissions"]]
    assert [step["uses"].partition("@")[0] for step in publisher["steps"]] == [
        "actions/download-artifact",
        "pypa/gh-action-pypi-publish",
    ]


def test_a_tag_that_is_not_the_version_builds_nothing():
    ended = subprocess.run([ROOT / ".ci/build-release", "v999"], capture_output=True, text=True)
    assert ended.returncode == 1 and "The tag is 'v999'" in ended.stderr
