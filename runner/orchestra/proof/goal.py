"""Reads what the goal says about tests and checks."""

import posixpath
import re
from functools import cached_property

from orchestra.proof.sources import Body, family, split

_TESTS = r"(?:unit ?)?tests?|(?:test )?suite|specs?|pytest|jest|coverage"
_LINT = r"lint\w*|ruff|flake8|mypy|pyright|eslint|tsc|clippy|type[- ]?(?:check\w*|errors?)|formatt(?:ing|er)"
_ALL = r"ci|checks|build|pipeline"
_FILLER = r"(?:(?:the|all|our|my|of|these|those|remaining|current|existing|whole|unit|\d+) )*"
_ABOUT = (
    r"\b(?:make|get|turn) {filler}(?:failing |broken |red )?(?:{what}) (?:to |go )?(?:pass|green|happy|work|succeed)",
    r"\b(?:fix|mend|repair|resolve|address|clear|clean up) {filler}(?:failing |broken |red |failed )?(?:{what})"
    r"(?= *(?:$|[.,;:!]|errors?|failures?|warnings?|findings?|issues?|problems?|violations?|that|which|and\b|so\b))",
    r"(?:^|[.;:!] )(?:why )?{filler}(?:some |several )?(?:{what}) (?:is |are |has |have |keeps? )?(?:still |now )?"
    r"(?:fail(?:s|ed|ing)?|red|broken)\b",
)
_SETUP = re.compile(
    r"\b(?:install\w*|set[- ]?up|dependenc\w+|requirements|lock ?file|packaging|pyproject|builds?|environment"
    r"|ci|npm|pip|poetry|uv)\b"
)
_BROKEN = re.compile(
    r"\b(?:fix|mend|repair|fail\w*|broken?|breaks|errors?|conflict\w*|missing|cannot|no longer|not|again|works?)\b|n't"
)
_NAME = r"[A-Za-z_]\w*(?:(?:\.|::)[A-Za-z_]\w*)*"
_LOOKS_LIKE_CODE = re.compile(r"[a-z\d]_|_[a-z]|[a-z\d][A-Z]|\w(?:\.|::)\w")


class Goal:
    """The text of a run's goal, searched for the tests, code and checks that it mentions."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._words = set(re.findall(r"\w+", text))

    @cached_property
    def is_about_failing_tests(self) -> bool:
        """Whether the goal is like "make the tests pass", and not "add a flag, and make sure that they pass"."""
        return self._is_about(f"{_TESTS}|{_ALL}")

    @cached_property
    def is_about_failing_lint(self) -> bool:
        return self._is_about(f"{_LINT}|{_ALL}")

    @cached_property
    def is_about_setup(self) -> bool:
        """Whether one of its sentences says that installing or building the project is broken."""
        sentences = re.split(r"[.!?]\s|\n", self._text.lower())
        return any(_SETUP.search(sentence) and _BROKEN.search(sentence) for sentence in sentences)

    def _is_about(self, what: str) -> bool:
        text = re.sub(r"[ \t`*]+", " ", self._text.lower().replace("\r", ""))
        return any(re.search(pattern.format(filler=_FILLER, what=what), text, re.M) for pattern in _ABOUT)

    def has_word(self, word: str) -> bool:
        return word in self._words

    def names(self, test: str) -> bool:
        """Return whether the goal has the test's own name, or its title."""
        leaf = split(family(test))[1]
        if re.fullmatch(r"\w+", leaf):
            return (leaf,) in self._code or (leaf in self._words and bool(_LOOKS_LIKE_CODE.search(leaf)))
        return leaf in self._text and (leaf.count(" ") > 1 or self._quotes(leaf))

    def points_to(self, test: str, file: str | None, body: Body | None) -> bool:
        """Return whether the goal names the test's file or class, or something that the test calls."""
        owner = re.split(r"::|\.", split(test)[0])[-1]
        name = posixpath.basename(file or "")
        if file and (name in self._paths or (name.partition(".")[0],) in self._code):
            return True
        if (owner,) in self._code and owner[:1].isupper():
            return True
        return body is not None and any(_is_called(parts, body) for parts in self._code)

    def _quotes(self, text: str) -> bool:
        return any(f"{mark}{text}{mark}" in self._text for mark in "`'\"")

    @cached_property
    def _paths(self) -> set[str]:
        return {word.rstrip(".") for word in re.findall(r"[\w.-]+", self._text)}

    @cached_property
    def _code(self) -> set[tuple[str, ...]]:
        """Names that are written as code, each as its last one or two parts."""
        quoted = " ".join(re.findall(r"`([^`\n]+)`", self._text))
        names = [*re.findall(_NAME, quoted), *re.findall(rf"\b({_NAME})\((?!s\))", self._text)]
        names += filter(_LOOKS_LIKE_CODE.search, re.findall(_NAME, self._text))
        return {tuple(re.split(r"\.|::", name)[-2:]) for name in names}


def _is_called(parts: tuple[str, ...], body: Body) -> bool:
    """Return whether the test calls a name from the goal.

    `Context.invoke` is not any `invoke`, and `Cache.__setitem__` is called without its name.
    """
    *owner, name = parts
    if not owner or owner[0].islower():
        return name in body.calls
    mentioned = any(owner[0] in token.split(".") for token in body.tokens)
    return mentioned and (name in body.calls or name.startswith("__"))
