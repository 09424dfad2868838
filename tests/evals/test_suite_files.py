import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.errors import UsageError
from orchestra.evals.parser import parse_suite, suite_text
from orchestra.evals.schema import Expected, Suite
from orchestra.evals.suites import add_case, delete_suite, list_suites, load_suite, save_suite
from tests.support.docs import DOCS, blocks
from tests.support.repos import write_files
from tests.support.suites import case

CLEAN = """\
# Keep this comment.
id: api-tests
target:
  agent_id: reviewer
test_cases:
  - name: notices
    input:
      prompt: |
        Review this
        change
    expected:
      contains: [breaking, 1.10, no]
      json_path:
        $.breaking: false
"""
ASSERTIONS = CLEAN[CLEAN.index("    expected:") :]


def test_words_stay_as_typed_and_json_values_keep_their_type():
    expected = parse_suite(CLEAN).test_cases[0].expected
    assert (expected.contains, expected.json_path) == (("breaking", "1.10", "no"), {"$.breaking": False})


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN.replace("\n", "\r\n"), f"\n\n---\n{CLEAN}\n\n", CLEAN.rstrip("\n")]
)
def test_a_file_as_people_save_it_reads_the_same(text):
    assert parse_suite(text).model_dump() == parse_suite(CLEAN).model_dump()


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        (ASSERTIONS, "", 6, "asserts nothing"),
        (ASSERTIONS, "    expected:\n", 11, "asserts nothing"),
        (ASSERTIONS, "    expected: {contains: [], min_length: 0}\n", 11, "asserts nothing"),
        (ASSERTIONS, "    expected: {min_length: 9, max_length: 3}\n", 11, "No answer could pass"),
        (ASSERTIONS, "    contains: [a]\n", 11, "under `expected`"),
        ("contains:", "contain:", 12, "`contains`"),
        ("[breaking,", "['',", 12, "contains"),
        ("contains: [breaking,", "regex: ['total(',", 12, "regular expression"),
        ("contains: [breaking,", "regex: ['(a{999}){999}',", 12, "counted repeats"),
        ("$.breaking", "$.[", 14, "JSONPath"),
        ("  agent_id: reviewer", "  agent_id: a\n  workflow_id: b", 3, "not both"),
        ("id: api-tests", "files: {../out: x}", 2, "repository's root"),
        ("id: api-tests", "id: ../out", 2, "id"),
        (ASSERTIONS, ASSERTIONS + CLEAN[CLEAN.index("  - name") :], 15, "Another case"),
        (ASSERTIONS, "    expected: {checks_pass: true}\nread_only: true\n", 11, "keeps no changes"),
        (CLEAN, "", None, "empty"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_mistake_is_put_down_to_its_line(old, new, line, words):
    with pytest.raises(UsageError) as caught:
        parse_suite(CLEAN.replace(old, new), "api.yaml")
    assert [problem.line for problem in caught.value.problems if words in str(problem)][:1] == [line], (
        caught.value
    )


@given(
    st.text(st.characters(exclude_categories=["Cs"])), st.text("ab 1.:#-\n'\"", min_size=1).filter(str.strip)
)
def test_what_is_written_is_read_back(value, word):
    suite = Suite(id="s", test_cases=[case("a", word, contains=[word], json_path={"$.a": value})])
    assert parse_suite(suite_text(suite)).model_dump() == suite.model_dump()


def test_suites_are_saved_extended_and_deleted(buggy):
    saved = save_suite("api", CLEAN, buggy)
    extended = add_case("api-tests", case("second", min_length=1), buggy)
    assert extended.text.startswith(CLEAN)
    assert [case.name for case in load_suite("api", buggy).test_cases] == ["notices", "second"]
    with pytest.raises(UsageError, match="Another case"):
        add_case("api", case("second", min_length=2), buggy)
    with pytest.raises(UsageError):
        save_suite("api", CLEAN, buggy, replacing=saved.version)
    assert (buggy / saved.path).read_text() == extended.text
    delete_suite("api", buggy)
    assert not (buggy / saved.path).exists()


def test_a_repository_s_suite_replaces_a_built_in_one_and_a_broken_one_hides_no_other(buggy):
    write_files(buggy, {".orchestra/suites/explorer.YML": CLEAN, ".orchestra/suites/bad.yaml": "a: ["})
    found = [file for file in list_suites(buggy) if file.id in ("bad", "explorer", "research")]
    assert [(file.id, bool(file.path), bool(file.problems)) for file in found] == [
        ("bad", True, True),
        ("explorer", True, False),
        ("research", False, False),
    ]


def test_the_manual_has_every_key_and_its_examples_load():
    page = DOCS / "reference/suites.md"
    assert [
        key for key in (*Suite.model_fields, *Expected.model_fields) if f"`{key}`" not in page.read_text()
    ] == []
    examples = blocks(DOCS / "guides/testing.md", "yaml")
    assert examples and all(parse_suite(example).test_cases for example in examples)
