""".NET projects: a solution, or one project file."""

import re
import shlex

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, commented_json
from orchestra.environment.project import Project, string

_IMAGE = "mcr.microsoft.com/dotnet/sdk"
_USUAL, _FIRST_WITH_SLNX = 8, 9
_PROJECT = r"\.(cs|fs|vb)proj"
_SETTINGS = r"(?i)(.*/)?(.*\.(slnx?|props|targets)|global\.json|nuget\.config|packages\.lock\.json)"
_MAX_PROJECTS = 40


def detect_dotnet(project: Project) -> Toolchain | None:
    candidates = project.matching(r"[^/]+\.slnx?") or project.matching(rf"[^/]+{_PROJECT}")
    if not candidates:
        return None
    # Among several solutions, the main one has the shortest name.
    target = min(candidates, key=len)
    named = f" {shlex.quote(f'./{target}')}" if len(project.matching(r"[^/]+\.(slnx?|\w*proj)")) > 1 else ""
    projects = project.matching(rf".*{_PROJECT}")
    tests = [path for path in projects if re.search(r"test|spec", path, re.I)]
    read = [*(tests or projects)[:_MAX_PROJECTS], *project.matching(r"([^/]+/)?Directory\.Build\.props")]
    text = "\n".join(map(project.text, read))
    has_tests = bool(tests or re.search(r"Microsoft\.NET\.Test\.Sdk|MSTest|xunit|NUnit", text))
    version, image_reason = _version(project, text, target)
    # The image has one runtime, and tests for the .NET Framework need Windows.
    framework = f" --framework net{version}.0" if _has_several_targets(text, version) else ""
    has_style = re.search(r"^(csharp|dotnet)_", project.text(".editorconfig"), re.M)
    formatter = {"*.cs": "dotnet format whitespace --folder --include"}
    return Toolchain(
        setup=(f"dotnet restore{named}",),
        setup_reason=target,
        checks=(f"dotnet test{named} --no-restore{framework}",) if has_tests else (),
        checks_reason=target if has_tests else f"{target} has no test project",
        dependency_files=(*projects, *project.matching(_SETTINGS)),
        image=f"{_IMAGE}:{version}.0",
        image_reason=image_reason,
        program="dotnet",
        linters=(Linter("", formats=formatter),) if has_style else (),
    )


def _version(project: Project, text: str, target: str) -> tuple[int, str]:
    if pin := re.match(r"(\d\d?)\.", string(commented_json(project, "global.json"), "sdk", "version")):
        return int(pin[1]), f"global.json asks for .NET {pin[1]}"
    wanted = max(map(int, re.findall(r"[>;]\s*net(\d\d?)\.0\b", text)), default=0)
    version = max(wanted, _FIRST_WITH_SLNX if target.endswith(".slnx") else _USUAL)
    return version, f"the projects ask for .NET {wanted}" if wanted else target


def _has_several_targets(text: str, version: int) -> bool:
    lists = re.findall(r"<TargetFrameworks[^>]{0,300}>([^<]*;[^<]*)<", text)
    return any(f"net{version}.0" in targets for targets in lists)


LANGUAGE = Language(
    name=".NET",
    detect=detect_dotnet,
    sources=r".*\.(cs|fs|vb)",
    manifests=rf".+\.slnx?|.+{_PROJECT}",
    index="nuget",
    index_hosts=("api.nuget.org", "globalcdn.nuget.org"),
    # Ubuntu has these, and Debian does not.
    system_packages={
        "dotnet": {"apt-get": "dotnet-sdk-10.0|dotnet-sdk-8.0", "apk": "dotnet8-sdk", "*": "dotnet-sdk-8.0"}
    },
    installers={"dotnet": "add_if_packaged dotnet"},
    variables={
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_NOLOGO": "1",
        # Tests that were written for an older runtime run on the image's.
        "DOTNET_ROLL_FORWARD": "Major",
        "MSBUILDDISABLENODEREUSE": "1",
        # The lists of revoked certificates are on hosts that a sandbox may not reach.
        "NUGET_CERT_REVOCATION_MODE": "offline",
    },
)
