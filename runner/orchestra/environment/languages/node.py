"""Node projects: npm, pnpm or Yarn, alone or as a workspace."""

import re
from typing import Any

from orchestra.environment.languages.javascript import SOURCES, has_tests, linters, runtime
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.project import Project, string

_BY_PREFERENCE = (22, 24, 20, 26, 18, 16, 14)
_CODE_NAMES = {"gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".nvmrc", ".node-version")
_EXECUTE = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn"}
_MAX_MEMBERS = 200


def detect_node(project: Project) -> Toolchain | None:
    if runtime(project) != "node":
        return None
    package = project.json("package.json")
    manager, reason = _manager(project, package)
    manifests = project.matching(r"(.*/)?package\.json")
    checks, checks_reason = _checks(project, package, manager, manifests)
    version, image_reason = _version(project, package)
    return Toolchain(
        setup=(_install(project, package, manager),),
        setup_reason=reason,
        checks=checks,
        checks_reason=checks_reason,
        dependency_files=(
            *manifests,
            *project.present(*_LOCKS, *_SETTINGS),
            *project.matching(r"patches/.*"),
        ),
        image=f"node:{version}",
        image_reason=image_reason,
        program="npm",
        linters=linters(project, f"{manager} run", _EXECUTE[manager]),
    )


def _manager(project: Project, package: dict[str, Any]) -> tuple[str, str]:
    named = string(package, "packageManager").partition("@")[0]
    if named in _LOCKS.values():
        return named, "packageManager in package.json"
    for lock in project.present(*_LOCKS):
        return _LOCKS[lock], lock
    return (
        ("pnpm", "pnpm-workspace.yaml") if "pnpm-workspace.yaml" in project.paths else ("npm", "package.json")
    )


def _is_modern_yarn(project: Project, package: dict[str, Any]) -> bool:
    pinned = string(package, "packageManager")
    return not pinned.startswith("yarn@1.") if pinned else ".yarnrc.yml" in project.paths


def _install(project: Project, package: dict[str, Any], manager: str) -> str:
    if not any(_LOCKS[lock] == manager for lock in project.present(*_LOCKS)):
        return "npm install --no-package-lock" if manager == "npm" else f"{manager} install"
    if manager == "npm":
        return "npm ci"
    if manager == "yarn" and _is_modern_yarn(project, package):
        return "yarn install --immutable"
    return f"{manager} install --frozen-lockfile"


def _checks(
    project: Project, package: dict[str, Any], manager: str, manifests: list[str]
) -> tuple[tuple[str, ...], str]:
    if has_tests(package):
        return (f"{manager} test",), "the test script in package.json"
    is_workspace = "workspaces" in package or "pnpm-workspace.yaml" in project.paths
    if not is_workspace or not any(has_tests(project.json(path)) for path in manifests[:_MAX_MEMBERS]):
        return (), "package.json has no test script"
    if manager == "pnpm":
        command = "pnpm --recursive --if-present run test"
    elif manager == "yarn" and _is_modern_yarn(project, package):
        is_recent = not re.match(r"yarn@[23]\.", string(package, "packageManager"))
        command = f"yarn workspaces foreach{' --all' * is_recent} run test"
    else:
        # Yarn 1 fails on a member with no such script; npm reads the same workspace and does not.
        command = "npm test --workspaces --if-present"
    return (command,), "the test scripts of the workspace's packages"


def _version(project: Project, package: dict[str, Any]) -> tuple[str, str]:
    pins = [
        project.pinned(file, "nodejs", "node") for file in project.present(".nvmrc", ".node-version") or [""]
    ]
    for pin, file in [*filter(None, pins), (string(package, "volta", "node"), "package.json")]:
        match = re.fullmatch(r"v?(\d+(\.\d+){0,2})(\.x)*", pin)
        if version := match[1] if match else _CODE_NAMES.get(pin.lower().removeprefix("lts/")):
            return str(version), f"{file} asks for Node {pin}"
    wanted = string(package, "engines", "node")
    major = next((candidate for candidate in _BY_PREFERENCE if allows(wanted, candidate)), _BY_PREFERENCE[0])
    return str(major), f"package.json asks for Node {wanted}" if wanted else "package.json"


def allows(versions: str, major: int) -> bool:
    """Return whether the newest release of a major version is in an npm range."""
    for alternative in versions.split("||"):
        bounds = re.sub(r"^\s*(\S+) +- +(\S+)", r">=\1 <=\2", alternative)
        comparisons = re.findall(r"([<>]=?)? *[v=^~]*(\d{1,4})[\w.*-]*", bounds)
        if all(_compares(major, operator, int(bound)) for operator, bound in comparisons):
            return True
    return False


def _compares(major: int, operator: str, bound: int) -> bool:
    outcomes = {"<": major < bound, "<=": major <= bound, ">": major > bound, ">=": major >= bound}
    return outcomes.get(operator, major == bound)


LANGUAGE = Language(
    name="Node",
    detect=detect_node,
    sources=SOURCES,
    manifests=r"package\.json",
    index="npm",
    index_hosts=("registry.npmjs.org", "registry.yarnpkg.com"),
    system_packages={"npm": {"*": "nodejs npm"}},
    variables={
        "COREPACK_HOME": "~/.cache/corepack",
        "COREPACK_ENABLE_AUTO_PIN": "0",
        "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
        "npm_config_cache": "~/.cache/npm",
        "npm_config_prefix": "~/.local",
        "npm_config_audit": "false",
        "npm_config_fund": "false",
        "npm_config_update_notifier": "false",
    },
)
