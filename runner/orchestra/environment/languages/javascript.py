"""What Node, Bun and Deno projects share: which of the three a folder is for, and the linters in `package.json`."""

import re
from typing import Any, Literal

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import formats
from orchestra.environment.project import Project, string, table

SOURCES = r".*\.[cm]?[jt]sx?"
SUFFIXES = "js jsx mjs cjs ts tsx mts cts"
_NODE_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
_LINT_SCRIPTS = ("lint", "lint:check")
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "test:types", "types:check")
_FORMAT_SCRIPTS = ("format:check", "check-format", "check:format", "fmt:check", "prettier:check")
_DOES_MORE_THAN_CHECK = re.compile(r"--(?:fix|write|apply|watch)\b| -w\b|[:-]fix\b")


def runtime(project: Project) -> Literal["node", "bun", "deno"] | None:
    """Return the program that installs and tests the project's JavaScript."""
    package = project.json("package.json")
    manager = string(package, "packageManager").partition("@")[0]
    script, is_node = string(package, "scripts", "test"), bool(manager or project.present(*_NODE_LOCKS))
    # A Node package may have a deno.json only to be published on JSR.
    if project.present("deno.json", "deno.jsonc", "deno.lock") and (
        script.startswith("deno ") or not (is_node or has_tests(package) or project.present("bun.lock"))
    ):
        return "deno"
    if "package.json" not in project.paths:
        return None
    has_lock = bool(project.present("bun.lock", "bun.lockb"))
    if manager == "bun" or (has_lock and not manager) or (script.startswith("bun ") and not is_node):
        return "bun"
    return "node"


def has_tests(package: dict[str, Any]) -> bool:
    script = string(package, "scripts", "test")
    return bool(script) and "no test specified" not in script


def linters(project: Project, run: str, execute: str) -> tuple[Linter, ...]:
    """Return the project's linters, type checker and formatter.

    `run` is the command that starts a script, and `execute` the one that starts an installed program. The
    project's own script is preferred, since it knows which files to check.
    """
    package = project.json("package.json")
    installed = {*table(package, "dependencies"), *table(package, "devDependencies")}

    def script(names: tuple[str, ...]) -> str:
        texts = {name: string(package, "scripts", name) for name in names}
        usable = (name for name, text in texts.items() if text and not _DOES_MORE_THAN_CHECK.search(text))
        return next((f"{run} {name}" for name in usable), "")

    def uses(name: str, settings: str, key: str = "") -> bool:
        return name in installed and (key in package or bool(project.matching(settings)))

    biome = uses("@biomejs/biome", r"biome\.jsonc?")
    lint, types, style = script(_LINT_SCRIPTS), script(_TYPE_SCRIPTS), script(_FORMAT_SCRIPTS)
    if not lint and uses("eslint", r"eslint\.config\.\w+|\.eslintrc(\.\w+)?", "eslintConfig"):
        lint = f"{execute} eslint ."
    elif not lint and biome:
        lint = f"{execute} biome lint ."
    if not types and uses("typescript", r"tsconfig\.json"):
        types = f"{execute} tsc --noEmit"
    formatter = {}
    if uses("prettier", r"\.prettierrc(\.\w+)?|prettier\.config\.\w+|\.prettierignore", "prettier"):
        formatter = formats(f"{execute} prettier --write", f"{SUFFIXES} vue")
    elif biome:
        formatter = formats(f"{execute} biome format --write --no-errors-on-unmatched", SUFFIXES)
    found = Linter(lint), Linter(types), Linter(style, formats=formatter)
    return tuple(linter for linter in found if linter.command or linter.formats)
