"""Suites for tests."""

import json

from orchestra.evals.parser import parse_suite
from orchestra.evals.run_suite import run_suite
from tests.support.puppet import NAME

TALKER = [{"id": "lead", "tools": []}]


def case(name, prompt=None, **expected):
    return {"name": name, "input": {"prompt": prompt or name}, "expected": expected}


def suite_json(*cases, **keys):
    return json.dumps({"test_cases": cases, **keys}, indent=1)


def suite_of(*cases, **keys):
    return parse_suite(suite_json(*cases, **keys), "sample.json")


async def run_on(puppet, repo, suite, **more):
    """The suite's own setup and checks count."""
    options = puppet.options(repo) | {"checks": None, "judge_model": NAME} | more
    return await run_suite(suite, **options)


def misses(result):
    return [(each.expected, each.actual) for each in result.assertions if not each.passed]


def task_in(request):
    return request.messages[0].text
