import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orchestra.forges import sanitise
from orchestra.forges.bodies import fit

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *(
        "`",
        "``",
        "```",
        "~~~",
        "\n",
        "\n",
        "\n\n",
        "\r",
        " ",
        "    ",
        "\t",
        "\\",
        "|",
        "\n|-|-|\n",
        "> ",
        "- ",
    ),
    *("1. ", "*", "_", "!", "[", "]", "(", ")", ":", "#", "&", "<", "@", "a", "\u200b", "\x1b[0m", "\u00a0"),
    *("@octocat", "&#64;octocat", "&commat;team", "<!-- x -->", "<img src=x>", "![a](https://e.test/a.png)"),
    *(
        "[a](https://e.test)",
        "[x]",
        "[x]: https://e.test",
        "Fixes #1",
        "closes",
        " o/r#2",
        "/close",
        "::error::",
    ),
    *("##[error]", "`@octocat <b>`", "<details>", "https://e.test/"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
RAW_HARMS = {
    "closing": r"(?i)\b(fixes|closes):? +(\w+/\w+)?#\d",
    "slash command": r"(?m)^\s*/close(\s|$)",
    "workflow command": r"(?m)^\s*::|##\[",
}


def harms(markdown):
    """What a forge would do with this text, beyond showing it."""
    found = {name for name, pattern in RAW_HARMS.items() if re.search(pattern, markdown)}
    environment = {}
    for block in PARSER.parse(markdown, environment):
        for token in (block, *(block.children or ())):
            if token.type in ("html_block", "html_inline", "image"):
                found.add(token.type)
            if token.type == "text" and re.search(r"(?<![A-Za-z0-9])@[A-Za-z0-9]", token.content):
                found.add("mention")
    return found | ({"hidden definition"} if environment.get("references") else set())


@pytest.mark.parametrize(
    "text",
    [
        "cc @octocat",
        "cc &#64;octocat",
        "\\`@octocat`",
        "Fixes #1",
        "```\nfixes o/r#1\n```",
        "<!-- hidden -->",
        "![a](https://e.test/a.png)",
        "[hidden]: https://e.test 'note'",
        "ok\n/close",
        "  ::set-output name=a::b",
        "a ##[error]b",
        "| a | b |\n|-|-|\n| `x | @octocat` |",
        "- a\n  ```\n@octocat\n  ```",
    ],
)
def test_what_is_harmful_as_written_is_not_once_sanitised(text):
    assert harms(text)
    assert not harms(sanitise.markdown(text))


@settings(max_examples=1200)
@given(TEXTS)
@example(":::")
@example("![x] a\n\n[x]: https://e.test")
def test_no_markdown_does_harm_or_swallows_what_follows(text):
    safe = sanitise.markdown(text)
    assert not harms(safe)
    assert PARSER.render(f"{safe}\n\n# End").endswith("<h1>End</h1>\n")


@settings(max_examples=300)
@given(TEXTS)
def test_a_cell_stays_in_its_cell_and_code_in_its_block(text):
    table = f"| a | b |\n|-|-|\n| {sanitise.table_cell(text)} | last |"
    assert not harms(table) and "<td>last</td>" in PARSER.render(table)
    assert [token.type for token in PARSER.parse(sanitise.code_block(text))] == ["fence"]


@settings(max_examples=300)
@given(TEXTS)
def test_plain_text_holds_no_command(text):
    assert not re.search(RAW_HARMS["workflow command"], sanitise.log_line(text))
    assert "\n" not in sanitise.title(text)
    for safe in (sanitise.title(text), sanitise.commit_message(text)):
        assert not re.search("|".join([r"(?<!\w)@\w", r"(?i:\bfixes #\d)", r"(?m:^/close$)"]), safe)


@settings(max_examples=300)
@given(st.lists(TEXTS, min_size=5).map("\n".join), st.integers(50, 200))
def test_cutting_to_fit_keeps_it_harmless(text, limit):
    cut = fit(sanitise.markdown(text), limit)
    assert len(cut) <= limit and not harms(cut)
    assert PARSER.render(f"{cut}\n\n# End").endswith("<h1>End</h1>\n")


@pytest.mark.parametrize(
    "text",
    [
        "## Why\n\nThe **fix** is in `a<b>[0] | @c`; see [the docs](https://e.test/a#b), or mail a@e.test.",
        "```python\n@cache\ndef f(a: list[int]) -> str:\n    return '<b>&amp;'\n```",
        "````\n```\ninner\n```\n````",
        "- [x] done\n- [ ] to do\n\n> quoted\n\n| a | b |\n|-|-|\n| `x \\| y` | 2 |",
        "Run it:\n\n    a <b> [c]\n\nIf a < b && c[0], as in #12, look at /usr/bin.",
    ],
)
def test_ordinary_writing_and_code_render_as_before(text):
    assert PARSER.render(sanitise.markdown(text)) == PARSER.render(text)


@pytest.mark.parametrize(
    "text",
    [
        "Resolves: https://github.com/o/r/issues/3",
        "**Closes** GH-3",
        "Implements issue #3",
        "Tidy [skip ci]",
        "Co-authored-by: A <a@e.test>",
    ],
)
def test_a_commit_message_reads_the_same_but_no_longer_matches(text):
    safe = sanitise.commit_message(text)
    assert safe != text and safe.replace(sanitise.BREAK, "") == text


@pytest.mark.parametrize(
    "piece", ["`", "` ``", "[", "[a](", "fix-", " ", "\n", "```\n", "-", "&a", "\\", "- "]
)
def test_long_repetitive_text_is_handled(piece):
    """Quadratic work on this much text would not end within the suite's timeout."""
    assert len(sanitise.markdown(piece * (200_000 // len(piece)) + "x")) < 2_000_000
