"""PHP projects that Composer installs, tested with PHPUnit or Pest."""

import re
from dataclasses import replace
from typing import Any

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats, pinned_version
from orchestra.environment.project import Project, string, table

_BY_PREFERENCE = ((8, 3), (8, 4), (8, 5), (8, 2), (8, 1), (8, 0), (7, 4))
# By package: the pattern of its settings file, its check, and its command that formats files.
_LINTERS = {
    "phpstan/phpstan|larastan/larastan": (
        r"phpstan(\.dist)?\.neon(\.dist)?",
        "phpstan analyse --no-progress",
        "",
    ),
    "vimeo/psalm": (r"psalm\.xml(\.dist)?", "psalm --no-progress", ""),
    "squizlabs/php_codesniffer": (r"\.?phpcs\.xml(\.dist)?", "phpcs", ""),
    "friendsofphp/php-cs-fixer": (
        r"\.php-cs-fixer(\.dist)?\.php",
        "php-cs-fixer fix --dry-run --diff",
        "php-cs-fixer fix --path-mode=intersection --config={settings}",
    ),
    "laravel/pint": (r"composer\.json", "pint --test", "pint"),
}
# The official image has PHP without Composer, and keeps apt from installing a second PHP beside it.
_INSTALL_COMPOSER = (
    "if has php; then add curl unzip; curl -fsS --cacert $bundle -o /usr/local/bin/composer "
    "https://getcomposer.org/download/latest-stable/composer.phar; chmod +x /usr/local/bin/composer; "
    "else add_for composer; fi"
)


def detect_php(project: Project) -> Toolchain | None:
    if "composer.json" not in project.paths:
        return None
    composer = project.json("composer.json")
    required = {*table(composer, "require"), *table(composer, "require-dev")}
    folder = string(composer, "config", "bin-dir").rstrip("/")
    folder = folder if re.fullmatch(r"\w[\w./-]*", folder) else "vendor/bin"
    checks, checks_reason = _checks(project, composer, required, folder)
    # Libraries of JavaScript or CSS have a composer.json only to be published.
    if not checks and not project.matching(r".*\.php"):
        return None
    version, image_reason = _version(project, composer)
    return Toolchain(
        setup=("composer install",),
        setup_reason="composer.json",
        checks=checks,
        checks_reason=checks_reason,
        dependency_files=tuple(project.present("composer.json", "composer.lock")),
        image=f"php:{version}-cli",
        image_reason=image_reason,
        program="composer",
        linters=tuple(
            Linter(
                f"{folder}/{check}",
                formats=formats(f"{folder}/{fix.format(settings=file)}", "php" if fix else ""),
            )
            for packages, (settings, check, fix) in _LINTERS.items()
            if required.intersection(packages.split("|"))
            for file in project.matching(settings)[:1]
        ),
    )


def _alternatives(project: Project) -> list[Toolchain]:
    # Tests usually skip themselves where an extension is missing.
    found = detect_php(project)
    return [replace(found, setup=("composer install --ignore-platform-req='ext-*'",))] if found else []


def _checks(
    project: Project, composer: dict[str, Any], required: set[str], folder: str
) -> tuple[tuple[str, ...], str]:
    settings = project.present("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
    arguments = (
        ""
        if settings
        else "".join(f" {name}" for name in ("tests", "test") if project.matching(f"{name}/.*"))
    )
    if "pestphp/pest" in required:
        return (f"{folder}/pest",), "Pest in composer.json"
    if "symfony/phpunit-bridge" in required and "phpunit/phpunit" not in required:
        return (f"{folder}/simple-phpunit",), "Symfony's PHPUnit bridge in composer.json"
    if settings:
        return (f"{folder}/phpunit",), settings[0]
    if "test" in table(composer, "scripts"):
        return ("composer test",), "the test script in composer.json"
    if "phpunit/phpunit" in required and arguments:
        return (f"{folder}/phpunit{arguments}",), "PHPUnit in composer.json"
    return (), "composer.json names no tests"


def _version(project: Project, composer: dict[str, Any]) -> tuple[str, str]:
    if pin := pinned_version(project, ".php-version", "php"):
        return pin[0], f"{pin[1]} asks for PHP {pin[0]}"
    wanted = string(composer, "require", "php")
    major, minor = next((version for version in _BY_PREFERENCE if allows(wanted, version)), _BY_PREFERENCE[0])
    return f"{major}.{minor}", f"composer.json asks for PHP {wanted}" if wanted else "composer.json"


def allows(constraint: str, version: tuple[int, int]) -> bool:
    """Return whether the newest release of a minor version meets one of Composer's constraints."""
    for alternative in re.split(r"\|+", constraint):
        bounds = re.sub(r"^\s*(\S+) +- +(\S+)", r">=\1 <=\2", alternative)
        terms = re.findall(r"([<>]=?|[~^]|) ?(\d{1,3})(?:\.(\d{1,3}))?(\.\d+)?", bounds)
        if all(_meets(version, *term) for term in terms):
            return True
    return False


def _meets(version: tuple[int, int], operator: str, major: str, minor: str, patch: str) -> bool:
    bound = int(major), int(minor or 0)
    if operator.startswith(">"):
        return version >= bound
    if operator.startswith("<"):
        return version < bound or (operator == "<=" and version == bound)
    if operator == "^" or not minor or (operator == "~" and not patch):
        return bound <= version < (bound[0] + 1, 0)
    return version == bound


LANGUAGE = Language(
    name="PHP",
    detect=detect_php,
    alternatives=_alternatives,
    sources=r".*\.php",
    manifests=r"composer\.json",
    index="packagist",
    # The packages themselves are on GitHub, which only the user can open to agents.
    index_hosts=("repo.packagist.org", "packagist.org"),
    system_packages={
        "composer": {"apt-get": "composer php-cli php-xml php-mbstring php-curl php-intl php-sqlite3 unzip"}
    },
    installers={"composer": _INSTALL_COMPOSER},
    variables={"COMPOSER_HOME": "~/.composer", "COMPOSER_NO_INTERACTION": "1"},
)
