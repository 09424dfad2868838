"""The toolchains that CI files and development containers ask for by name, and their official images."""

import re
from dataclasses import dataclass

from orchestra.environment.languages.python_version import OWN_VERSION
from orchestra.environment.project import Project


@dataclass(frozen=True)
class LanguageTool:
    """A language's compiler or interpreter."""

    names: tuple[str, ...]
    """What version managers, setup actions and development container features call it."""
    images: str
    """A regular expression for the names of its official images."""
    pin_files: tuple[str, ...] = ()
    precision: int = 2
    """How many parts of a version tell one release line from another."""
    program: str | None = None
    """What gives it to an image of another language."""

    def owns(self, image: str | None) -> bool:
        """Return whether an image is one of this tool's. None is Orchestra's own, which is Python's."""
        return bool(re.fullmatch(self.images, (image or "python").partition(":")[0]))

    def release(self, version: str) -> str:
        """Return the release line of a version, such as `3.12` for `v3.12.x`, or "" if it names none."""
        match = re.match(r"(?:[a-z]+-|[v^~=])?(\d{1,4}(?:\.\d{1,4})*)", version.strip())
        parts = match[1].split(".")[: self.precision] if match else []
        return ".".join(parts) if len(parts) == self.precision else ""

    def release_in(self, image: str | None) -> str:
        """Return the release line that one of this tool's images holds, or "" if its tag does not say."""
        name, _, tag = (image or f"python:{OWN_VERSION}").partition(":")
        if name in ("maven", "gradle"):
            tag = match[1] if (match := re.search(r"(?:jdk-?|temurin-)(\d+)", tag)) else ""
        return self.release(tag)

    def pinned(self, project: Project) -> str:
        """Return the release line that the project pins, or ""."""
        pins = (project.pinned(file, *self.names) for file in project.present(*self.pin_files) or [""])
        return next((self.release(pin[0]) for pin in pins if pin), "")

    def image_like(self, image: str | None, version: str) -> str | None:
        """Return one of this tool's images, changed to another version if that names a release line."""
        if not (release := self.release(version)):
            return image
        if self is PYTHON:
            return None if release == OWN_VERSION else f"python:{release}"
        name, _, tag = (image or "").partition(":")
        if self is JAVA:
            # Maven's and Gradle's images give their own version first.
            release = "8" if release == "1" else release
            tag = re.sub(r"(^(?=\d+(-jdk|$))|jdk-?|temurin-)\d+", rf"\g<1>{release}", tag, count=1)
        else:
            tag = re.sub(r"^([\d.]+|latest|$)", release, tag, count=1)
        return f"{name}:{tag}"


PYTHON = LanguageTool(("python",), "python", (".python-version",))
JAVA = LanguageTool(
    ("java",), "maven|gradle|eclipse-temurin", (".java-version",), precision=1, program="javac"
)
TOOLS = (
    PYTHON,
    JAVA,
    LanguageTool(("node", "nodejs"), "node", (".nvmrc", ".node-version"), precision=1, program="npm"),
    LanguageTool(("go", "golang"), "golang", (".go-version",), program="go"),
    LanguageTool(("rust",), "rust", ("rust-toolchain",), program="cargo"),
    LanguageTool(("ruby",), "ruby", (".ruby-version",), program="bundle"),
    LanguageTool(("php",), "php", (".php-version",), program="composer"),
    LanguageTool(("dotnet",), r"mcr\.microsoft\.com/dotnet/sdk"),
    LanguageTool(("elixir",), "elixir"),
    LanguageTool(("swift",), "swift", (".swift-version",)),
)


def tool_named(name: str) -> LanguageTool | None:
    return next((tool for tool in TOOLS if name in tool.names), None)


def tool_of(image: str | None) -> LanguageTool | None:
    """Return the tool whose official image this is."""
    return next((tool for tool in TOOLS if tool.owns(image)), None)


def version_in(image: str) -> dict[LanguageTool, str]:
    """Return the tool and version that an official image holds. Nothing for any other image."""
    image = image.removeprefix("docker.io/").removeprefix("library/")
    tool = tool_of(image) if image else None
    return {tool: release} if tool and (release := tool.release_in(image)) else {}
