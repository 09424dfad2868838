"""Elixir projects, which Mix builds."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats, pinned_version
from orchestra.environment.project import Project

_USUAL_MINOR = 18


def detect_elixir(project: Project) -> Toolchain | None:
    if "mix.exs" not in project.paths:
        return None
    manifests = project.matching(r"(apps/[^/]+/)?mix\.exs")
    text = "\n".join(map(project.text, manifests))
    has_dependencies = "mix.lock" in project.paths or re.search(r'\{:\w+,\s*(?:"|git)', text)
    fetch = ("mix local.hex --force --if-missing", "mix local.rebar --force --if-missing", "mix deps.get")
    has_tests = bool(project.matching(r".*_test\.exs"))
    version, image_reason = _version(project, text)
    linters = []
    if ".formatter.exs" in project.paths:
        linters.append(Linter("mix format --check-formatted", formats=formats("mix format", "ex exs")))
    if "{:credo," in text:
        linters.append(Linter("mix credo"))
    return Toolchain(
        # Some dependencies download more while they compile.
        setup=(*fetch, "MIX_ENV=test mix deps.compile") if has_dependencies else (),
        setup_reason="mix.exs" if has_dependencies else "mix.exs has no dependencies",
        checks=("mix test",) if has_tests else (),
        checks_reason="mix.exs" if has_tests else "no Elixir tests were found",
        dependency_files=(*manifests, *project.present("mix.lock")),
        image=f"elixir:{version}",
        image_reason=image_reason,
        program="mix",
        linters=tuple(linters),
    )


def _version(project: Project, text: str) -> tuple[str, str]:
    if pin := pinned_version(project, ".exenv-version", "elixir"):
        return pin[0], f"{pin[1]} asks for Elixir {pin[0]}"
    if not (wanted := re.search(r'\belixir: *"(~>|>=) *1\.(\d\d?)(\.\d+)?', text)):
        return f"1.{_USUAL_MINOR}", "mix.exs"
    # `~> 1.15.0` allows only 1.15, and `~> 1.15` any later version.
    minor = int(wanted[2]) if wanted[1] == "~>" and wanted[3] else max(int(wanted[2]), _USUAL_MINOR)
    return f"1.{minor}", f"mix.exs asks for Elixir {wanted[1]} 1.{wanted[2]}{wanted[3] or ''}"


LANGUAGE = Language(
    name="Elixir",
    detect=detect_elixir,
    sources=r".*\.exs?",
    manifests=r"mix\.exs",
    index="hex",
    index_hosts=("repo.hex.pm", "builds.hex.pm"),
    system_packages={"mix": {"apt-get": "elixir erlang-dev erlang-nox", "*": "elixir"}},
    # Without a UTF-8 locale, Erlang would take file names for Latin-1.
    variables={"ELIXIR_ERL_OPTIONS": "+fnu"},
)
