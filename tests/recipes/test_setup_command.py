"""`orchestra setup` and `doctor --setup`, and the settings that they write."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.formats.edit import parse_settings
from orchestra.config.located import Location, plain
from orchestra.config.schema import Team
from orchestra.core.environment import Environment
from orchestra.environment.services import connection_variables, expand_services
from orchestra.recipes.save import save, sections_of
from tests.recipes.projects import BLIND, FOUND, MISSED, MISSED_CHECK
from tests.support.repos import make_repo, write_files
from tests.support.runs import orchestra

CONFIG = ".orchestra/config.yaml"


def test_saved_settings_say_where_each_line_came_from_and_keep_the_rest(tmp_path):
    services = expand_services(["postgres:16"])
    recipe = Environment(
        setup=("pip install -e .", "make"),
        checks=("pytest",),
        services=services,
        env=connection_variables(services) | {"TZ": "UTC"},
        origins={"pip install -e .": "ci.yml", "make": "ci.yml", "pytest": "tox.ini"},
    )
    write_files(tmp_path, {CONFIG: "\ufeff# Ours\r\nmax_steps: 5\r\nenv: [TOKEN]\r\n"})
    for _ in range(2):
        save(tmp_path, sections_of(recipe, Environment(), Team(env=["TOKEN"])))
    assert (tmp_path / CONFIG).read_bytes().decode().split("\r\n") == [
        *("# Ours", "max_steps: 5", "env:", "  TZ: UTC", "  TOKEN: null", "services:", "  - postgres:16"),
        *(
            "setup:",
            "  # ci.yml",
            "  - pip install -e .",
            "  - make",
            "checks:",
            "  # tox.ini",
            "  - pytest",
            "",
        ),
    ]


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=3), st.text())
def test_any_command_and_origin_read_back_unchanged(commands, origin):
    recipe = Environment(checks=tuple(commands), origins=dict.fromkeys(commands, origin))
    text = "".join(sections_of(recipe, Environment(), Team()).values())
    assert plain(parse_settings(text, Location(CONFIG))) == {"setup": [], "checks": commands}


@pytest.mark.slow
def test_setup_needs_no_key_and_saves_only_what_proves_itself(tmp_path):
    repo, blind = make_repo(tmp_path / "found", FOUND), make_repo(tmp_path / "blind", BLIND)
    done = orchestra(repo, "setup", "--save", "--sandbox", "host")
    assert done.returncode == 0 and done.stdout.strip() == (repo / CONFIG).read_text().strip(), done.stderr
    assert "# tests written for unittest\n  - python -m unittest" in done.stdout
    refused = orchestra(blind, "setup", "--save", "--json", "--sandbox", "host", "--no-auto-setup")
    assert refused.returncode == 3 and "broken on purpose" in json.loads(refused.stdout)["problem"]
    assert not (blind / CONFIG).exists()


@pytest.mark.slow
def test_the_doctor_fails_where_nothing_can_be_verified_until_a_person_has_played_the_agent(tmp_path):
    repo, host = make_repo(tmp_path / "missed", MISSED), ("--sandbox", "host")
    before = orchestra(repo, "doctor", "--setup", *host)
    assert before.returncode == 3 and "FAIL  Recipe" in before.stdout
    reply = f"@propose_environment {json.dumps({'setup': [], 'checks': [MISSED_CHECK]})}\n.\n"
    done = orchestra(repo, "setup", "--save", "--model", "manual", *host, stdin=reply)
    assert done.returncode == 0 and "proposed by the set-up agent" in (repo / CONFIG).read_text(), done.stderr
    assert orchestra(repo, "doctor", "--setup", *host).returncode == 0


@pytest.mark.slow
def test_a_script_that_exits_with_0_when_its_tests_fail_is_refused(tmp_path):
    test = '. ./double || exit 1\n[ "$(double 4)" = 8 ] || { echo "[fail] double"; exit "$1"; }\n'
    repo = make_repo(tmp_path, {"double": "#!/bin/sh\ndouble() { echo $(($1 * 2)); }\n", "run_test.sh": test})
    proposals = (json.dumps({"setup": [], "checks": [f"sh run_test.sh {code}"]}) for code in (0, 1))
    replies = "".join(f"@propose_environment {proposal}\n.\n" for proposal in proposals)
    done = orchestra(repo, "setup", "--model", "manual", "--sandbox", "host", stdin=replies)
    assert (
        "exits with 0 even when" in done.stderr and "sh run_test.sh 1" in done.stdout and done.returncode == 0
    )


@pytest.mark.slow
def test_the_rules_are_not_tried_again_for_the_agent(tmp_path):
    reply = '@finish {"summary": "Its test loads a copy.", "outcome": "blocked"}\n.\n'
    done = orchestra(
        make_repo(tmp_path, BLIND), "setup", "--model", "manual", "--sandbox", "host", stdin=reply
    )
    assert done.returncode == 3 and "says:\nIts test loads a copy" in done.stderr
    assert done.stderr.count("Trying a recipe from the rules") == 1
