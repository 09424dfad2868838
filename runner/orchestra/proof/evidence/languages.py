"""Tells from a file's path its language, and whether it is a document or tooling."""

import re
from posixpath import splitext

_SUFFIXES = {
    "Python": "py",
    "JavaScript": "js jsx mjs cjs ts tsx mts cts vue svelte",
    "Go": "go",
    "Rust": "rs",
    "Java": "java kt scala groovy",
    "Ruby": "rb",
    "PHP": "php",
    "C#": "cs fs vb",
    "Swift": "swift",
    "Elixir": "ex exs",
    "Dart": "dart",
    "C": "c cc cpp cxx h hpp pyx pxd m mm",
    "shell": "sh bash",
}
_LANGUAGES = {f".{suffix}": name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_DOCUMENT = re.compile(
    r"\.(?:md|markdown|mdx|rst|adoc|pyi|d\.[cm]?ts|png|jpe?g|gif|svg|webp|ico|pdf|cff)$"
    r"|(?:^|/)(?:readme|licen[cs]e|copying|notice|authors|contributors|change(?:s|log)|history|news|todo"
    r"|codeowners|py\.typed)(?:[-_]\w+)?(?:\.txt)?$"
    r"|^(?:docs?|examples?|samples?|demos?|bench(?:marks?|es)?|changelog\.d|changes|news(?:fragments)?)/"
    r"|^\.(?!env)",
    re.I,
)
_TOOLING = re.compile(
    r"(?:^|/)(?:(?:setup|noxfile|fabfile|dodo|hatch_build)\.py|docs?/conf\.py|(?:gulp|Grunt)file\.\w+"
    r"|Package(?:@[^/]*)?\.swift|mix\.exs"
    r"|[^/]+\.(?:config|conf|stories)\.[cm]?[jt]sx?|\.[^/]+)$|(?:^|/)(?:examples?|benchmarks?|benches)/"
)


def language(path: str) -> str | None:
    return _LANGUAGES.get(splitext(path)[1].lower())


def is_document(path: str) -> bool:
    """Return whether the file is a document, picture, example, type stub or a tool's dot file."""
    return bool(_DOCUMENT.search(path))


def is_tooling(path: str) -> bool:
    """Return whether the file is code that only builds, configures or demonstrates the project."""
    return bool(_TOOLING.search(path))
