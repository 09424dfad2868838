"""Swift packages."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats, pinned_version
from orchestra.environment.project import Project

_USUAL = (6, 1)


def detect_swift(project: Project) -> Toolchain | None:
    if "Package.swift" not in project.paths:
        return None
    text = project.text("Package.swift")
    has_tests = ".testTarget" in text
    # Libraries in C, and parsers for tree-sitter, have a Package.swift only so that Swift can use them.
    if not project.matching(r"(?!Package|bindings/).*\.swift"):
        return None
    version, image_reason = _version(project, text)
    formatter = Linter("", formats=formats("swift format --in-place", "swift"))
    return Toolchain(
        setup=("swift package resolve",),
        setup_reason="Package.swift",
        checks=("swift test",) if has_tests else (),
        checks_reason="Package.swift" if has_tests else "Package.swift has no test target",
        dependency_files=tuple(project.matching(r"Package(@[^/]*)?\.(swift|resolved)|\.swift-version")),
        image=f"swift:{version}",
        image_reason=image_reason,
        program="swift",
        linters=(formatter,) if ".swift-format" in project.paths else (),
    )


def _version(project: Project, text: str) -> tuple[str, str]:
    if pin := pinned_version(project, ".swift-version", "swift"):
        return pin[0], f"{pin[1]} asks for Swift {pin[0]}"
    wanted = re.search(r"swift-tools-version: *(\d\d?)\.(\d\d?)", text)
    major, minor = max(_USUAL, (int(wanted[1]), int(wanted[2]))) if wanted else _USUAL
    reason = f"Package.swift asks for Swift {wanted[1]}.{wanted[2]} or newer" if wanted else "Package.swift"
    return f"{major}.{minor}", reason


LANGUAGE = Language(
    name="Swift",
    detect=detect_swift,
    sources=r".*\.swift",
    manifests=r"Package\.swift",
    # Packages come from any Git host, so there are no hosts to open.
    index="swift",
    system_packages={"swift": {"apt-get": "swiftlang g++", "*": "swift-lang"}},
    installers={"swift": "add_if_packaged swift"},
)
