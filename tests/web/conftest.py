import pytest
from playwright.sync_api import sync_playwright

from tests.support.needs import program
from tests.support.web import PATIENCE, running_site


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright lives, no async test can run in its thread."""
    chromium = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Any error in a script fails the test."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE)
        errors, opened = [], context.new_page()
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert errors == []


@pytest.fixture
def site(home, buggy):
    with running_site(home, buggy) as running:
        yield running
