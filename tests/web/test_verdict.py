"""A run's verdict and gaps on its page, in `report.html` and in `orchestra diff`."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestra.proof.verifier import CheckVerifier
from tests.support.puppet import FINISH, FIX, Puppet, finish
from tests.support.run_states import with_everything
from tests.support.runs import CHECK, orchestra
from tests.support.web import expect_standing, finished

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("web-verdict")]
TAGS = '"><img src=x>'


def test_gaps_are_listed_and_marked_but_stay_out_of_a_piped_patch(page, site, buggy, monkeypatch):
    async def verify(self, commit, *_, **__):
        return replace(with_everything(TAGS).proof, commit=commit)

    monkeypatch.setattr(CheckVerifier, "verify", verify)
    result = finished(Puppet(FIX, FINISH), buggy, checks=[CHECK], max_repairs=0)

    for address in (site.url(f"/runs/{result.id}"), Path(result.artifacts, "report.html").as_uri()):
        page.goto(address)
        expect(page.locator(".verdict h2")).to_contain_text("Verified: the checks are no worse than the base")
        expect(page.locator(".details li").nth(0)).to_have_text(f"test_add{TAGS}")
        expect(page.locator(".details li").nth(1)).to_have_text(f"calc.py:2: no test runs it{TAGS}")
        expect(page.locator(".line.gap code")).to_have_text("return a + b")
        expect(page.locator(".line.gap code")).to_have_attribute("data-gap", f"no test runs it{TAGS}")
        expect(page.locator("#outcome :is(.cross, .bad), img")).to_have_count(0)

    patch = orchestra(buggy, "diff", result.id).stdout
    assert "no test runs it" not in patch
    subprocess.run(["git", "apply", "--check"], cwd=buggy, input=patch, text=True, check=True)


def test_an_incomplete_run_says_what_is_left_and_can_be_found(page, site, buggy):
    finished(Puppet(FIX, FINISH), buggy)
    finished(Puppet(FIX, finish(f"mul is left {TAGS}", outcome="partial")), buggy)
    page.goto(site.url("/"))
    expect(page.locator(".row .tag")).to_have_text(["Incomplete", "Not verified"])
    page.get_by_label("Status").select_option("incomplete")
    expect(page.locator(".row .tag")).to_have_text(["Incomplete"])
    page.locator(".row").click()
    expect_standing(page, "Incomplete")
    expect(page.locator(".verdict.warn h2")).to_contain_text(f"mul is left {TAGS}")
    expect(page.get_by_placeholder("Say how to go on with what is left")).to_be_visible()
