"""Reading runs, building teams and testing them, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.providers import say
from tests.support.puppet import FINISH, FIX, NAME, PLAN, Puppet, use
from tests.support.repos import commit_files, git, make_repo
from tests.support.runs import BUGGY, CHECK, MODEL, serving
from tests.support.web import finished, press, running_site, use_fake_model

pytestmark = pytest.mark.xdist_group("web-pages")
OTHER_MODEL = "anthropic/claude-haiku-4-5"
WORKFLOW = """type: sequential
agents:
  - {id: writer, output_key: draft}
  - {id: editor, instruction: "Check {draft}"}
"""
SUITE = """read_only: true
test_cases:
  - name: Names the operator
    input: {prompt: What does add do?}
    expected: {contains: [subtracts], max_length: 100}
"""


def expect_to_fit_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_tasks_are_sorted_by_what_they_need_and_add_up_in_the_history(page, site, buggy, tmp_path):
    other = make_repo(tmp_path / "other", BUGGY)
    wrong = use("edit_file", path="calc.py", old="a - b", new="a * b")
    finished(Puppet([PLAN, FINISH]), other, approve_plan=True)
    finished(Puppet(wrong, FINISH), buggy, goal="Multiply", checks=[CHECK], max_repairs=0)
    good = finished(Puppet(FIX, FINISH), buggy, checks=[CHECK])

    page.goto(site.url("/"))
    groups = page.locator("#tasks h2")
    expect(groups).to_have_text(["Needs you 2", "Ready to review 1"])
    expect(page.get_by_role("region", name="Needs you")).to_contain_text(f"{CHECK} fails.")
    page.get_by_label("Repository").select_option(str(other))
    expect(groups).to_have_text(["Needs you 1"])
    page.get_by_label("Search the tasks").fill("MULTIPLY")
    page.get_by_role("link", name="Clear the filters").click()
    expect(groups).to_have_count(2)
    expect_to_fit_a_phone(page)
    page.wait_for_load_state()
    for key in ("j", "j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text(good.id)
    expect_to_fit_a_phone(page)

    git(buggy, "merge", "--quiet", good.branch)
    page.goto(site.url("/"))
    expect(groups).to_have_text(["Needs you 2", "Done 1"])

    # Five steps, each of 1,100 tokens at $10 a million.
    page.get_by_role("link", name="History").click()
    expect(page.locator(".totals dd")).to_have_text(["3", "33%", "$0.0550", "5.5k"])
    bars = [f"{NAME}: $0.0550", f"{NAME}: 5.5k", "Succeeded: 1", "Failed: 1", "Unfinished: 1"]
    expect(page.locator(".chart rect title")).to_contain_text(bars)
    page.wait_for_load_state()
    page.get_by_label("Grouping").select_option("agent")
    expect(page.locator(".grid tbody tr > *:not(:has(svg))")).to_have_text(
        ["lead", "1 of 3", "5", "5,500", "$0.0550"]
    )
    expect_to_fit_a_phone(page)


def test_all_of_a_long_run_can_be_reached(page, site, buggy, monkeypatch):
    monkeypatch.setattr("orchestra.web.run_page.ENTRIES_AT_ONCE", 3)
    monkeypatch.setattr("orchestra.web.run_page.FILES_AT_ONCE", 2)
    write = use("shell", command="seq -f 'line %g.' 900 > long.txt; echo last > more.txt")
    result = finished(Puppet(FIX, write, use("read_file", path="calc.py"), FINISH), buggy)
    page.goto(site.url(f"/runs/{result.id}"))

    old, new = page.locator(".line.del"), page.locator(".line.add").first
    expect(new.locator("mark")).to_have_text("+")
    expect(new.locator(".k")).to_have_text("return")
    assert old.bounding_box()["y"] < new.bounding_box()["y"]
    press(page, "Split")
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    assert old.bounding_box()["x"] < new.bounding_box()["x"]

    expect(page.get_by_text("line 900.")).to_have_count(0)
    page.keyboard.press("End")
    expect(page.get_by_text("line 900.")).to_have_count(1)
    expect(page.locator("#changes .path")).to_have_text(["calc.py", "long.txt", "more.txt"])

    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("#step-1")).to_have_count(0)
    while (earlier := page.get_by_role("button", name="Show earlier steps")).count():
        button = earlier.element_handle()
        button.click()
        button.wait_for_element_state("hidden")
    expect(page.locator(".step .number")).to_have_text(["1", "2", "3", "4"])
    page.locator("#step-1 summary").click()
    expect(page.locator("#step-1 .path")).to_have_text(["calc.py"])


def test_the_builder_checks_as_one_types_and_never_overwrites(page, site, buggy):
    file = buggy / ".orchestra/workflows/pair.yaml"
    page.goto(site.url("/builder"))
    page.get_by_role("link", name="New workflow").click()
    page.wait_for_url("**kind=workflow")
    page.get_by_label("Id", exact=True).fill("pair")
    page.get_by_label("YAML").fill(WORKFLOW.replace("output_key", "output_kye"))
    expect(page.locator("#checked")).to_contain_text("pair.yaml, line 3")
    expect(page.locator(".gutter .bad")).to_contain_text("output_kye")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved.")
    assert not file.exists()

    page.get_by_label("YAML").fill(WORKFLOW)
    expect(page.locator("#checked .node .flow")).to_have_text(["writes draft", "reads draft"])
    page.keyboard.press("Control+s")
    page.wait_for_url("**id=pair")
    assert file.read_text() == WORKFLOW

    theirs = f"\ufeff# Theirs\n{WORKFLOW}".replace("\n", "\r\n").encode()
    file.write_bytes(theirs)
    page.get_by_label("YAML").fill(f"# Mine\n{WORKFLOW}")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed on disk")
    expect(page.get_by_label("YAML")).to_have_value(f"# Mine\n{WORKFLOW}")
    assert file.read_bytes() == theirs

    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    page.get_by_label("YAML").fill(f"# Ours\n{WORKFLOW}")
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert file.read_bytes() == f"# Ours\n{WORKFLOW}".replace("\n", "\r\n").encode()
    expect_to_fit_a_phone(page)


def test_a_suite_shows_each_assertion_and_where_models_differ(page, site, home, buggy):
    use_fake_model(home)
    commit_files(buggy, {".orchestra/suites/basics.yaml": SUITE})
    with serving(lambda asked: say("It sums them." if "haiku" in asked.model else "It subtracts them.")):
        page.goto(site.url("/tests"))
        form = page.get_by_role("form", name="Run a suite")
        form.get_by_label("Models").fill(f"{MODEL}, {OTHER_MODEL}")
        press(form, "Run the suite")
        expect(page.locator("#results .row .tag")).to_have_text(["1 of 1 passed", "0 of 1 passed"])
        expect(page.locator(".answer mark")).to_have_text(["subtracts", "sums"])
        expect(page.locator(".assertion.bad.differs")).to_contain_text(["subtracts"])
        expect(page.locator(".assertion.good")).to_have_count(3)
        expect_to_fit_a_phone(page)

        page.get_by_role("link", name="Tests").click()
        expect(page.locator(".choosable")).to_have_count(2)
        for box in page.get_by_role("checkbox").all():
            box.check()
        press(page, "Compare the chosen")
        expect(page.locator(".answer mark")).to_have_count(2)

        page.goto(site.url("/tests"))
        form = page.get_by_role("form", name="Compare models")
        form.get_by_label("Prompt").fill("What does add do?")
        form.get_by_label("Models").fill(f"{OTHER_MODEL} {MODEL}")
        press(form, "Compare")
        expect(page.locator(".answer mark")).to_have_text(["sums", "subtracts"])


def test_attempts_stand_side_by_side(page, site, buggy):
    sums = iter(["a + b", "b + a"])
    team = Puppet(lambda _: use("edit_file", path="calc.py", old="a - b", new=next(sums)), FINISH)
    page.goto(site.url(f"/runs/{finished(team, buggy, attempts=2).id}"))
    page.get_by_role("link", name="Compare attempts").click()
    expect(page.locator(".attempts .line.del")).to_have_count(2)
    added = sorted(page.locator(".attempts .line.add").all_text_contents())
    assert added == ["    return a + b", "    return b + a"]
    expect(page.get_by_role("button", name="Take this one")).to_have_count(1)
    expect_to_fit_a_phone(page)


def test_with_nothing_to_show_a_page_says_why(home):
    with running_site(home, None) as site:
        for path, status, words in [
            ("/", 200, "No tasks yet"),
            ("/history", 200, "No runs in this period"),
            ("/history?days=many", 400, "valid integer"),
            ("/?status=fine", 400, "Input should be"),
            ("/builder", 400, "There is no repository"),
            ("/tests", 400, "There is no repository"),
            ("/runs/feed", 404, "There is no run"),
            ("/tests/jobs/feed", 404, "earlier server"),
        ]:
            response = site.ask(path)
            assert response.status == status and words in response.text, path
