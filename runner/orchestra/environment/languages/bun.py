"""Projects that Bun installs."""

import re

from orchestra.environment.languages.javascript import has_tests, linters, runtime
from orchestra.environment.languages.language import Language, Toolchain, pinned_version
from orchestra.environment.project import Project, string

_TEST_FILES = r".*[._](test|spec)\.[cm]?[jt]sx?"
_MAX_MEMBERS = 200


def detect_bun(project: Project) -> Toolchain | None:
    if runtime(project) != "bun":
        return None
    locks = project.present("bun.lock", "bun.lockb")
    manifests = project.matching(r"(.*/)?package\.json")
    checks, checks_reason = _checks(project, manifests)
    named = re.match(r"bun@(\d+\.\d+\.\d+)", string(project.json("package.json"), "packageManager"))
    pin = (named[1], "package.json") if named else pinned_version(project, ".bun-version", "bun", parts=3)
    reason = locks[0] if locks else "package.json"
    return Toolchain(
        setup=("bun install --frozen-lockfile" if locks else "bun install --no-save",),
        setup_reason=reason,
        checks=checks,
        checks_reason=checks_reason,
        dependency_files=(*manifests, *locks, *project.present("bunfig.toml", ".npmrc", ".bun-version")),
        image=f"oven/bun:{pin[0] if pin else 1}",
        image_reason=f"{pin[1]} asks for Bun {pin[0]}" if pin else reason,
        program="bun",
        linters=linters(project, "bun run", "bun run"),
    )


def _checks(project: Project, manifests: list[str]) -> tuple[tuple[str, ...], str]:
    package = project.json("package.json")
    if has_tests(package):
        # Later steps often try the built package on Node, which Bun's image lacks.
        first, _, rest = string(package, "scripts", "test").partition(" && ")
        is_enough = re.fullmatch(r"bun test[\w ./=-]*", first) and (
            not rest or re.search(r"\b(npm|node)\b", rest)
        )
        return (first if is_enough else "bun run test",), "the test script in package.json"
    if "workspaces" in package and any(has_tests(project.json(path)) for path in manifests[:_MAX_MEMBERS]):
        return ("bun run --filter '*' test",), "the test scripts of the workspace's packages"
    if project.matching(_TEST_FILES):
        return ("bun test",), "Bun's test files"
    return (), "package.json has no test script"


LANGUAGE = Language(
    name="Bun",
    detect=detect_bun,
    # Without a manifest, JavaScript is taken to be for Node.
    sources=r"(?!)",
    manifests=r"bun\.lockb?",
    index="bun",
    other_indexes=("npm",),
    system_packages={"bun": {"*": "nodejs npm"}},
    installers={"bun": "has npm || add_for bun; npm install --global --cafile $bundle bun"},
    variables={"BUN_INSTALL": "~/.local", "BUN_INSTALL_CACHE_DIR": "~/.cache/bun"},
)
