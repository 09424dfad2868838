"""Deno projects."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages.javascript import SUFFIXES, runtime
from orchestra.environment.languages.language import (
    Language,
    Toolchain,
    commented_json,
    formats,
    pinned_version,
)
from orchestra.environment.project import Project, string, table

_TEST_FILES = r"(.*[/._])?test\.[cm]?[jt]sx?|(.*/)?__tests__/.*"
_PLAIN_TEST = re.compile(r"deno test(?: [\w ./=,:@-]*)?")


def detect_deno(project: Project) -> Toolchain | None:
    if runtime(project) != "deno":
        return None
    manifest = project.present("deno.json", "deno.jsonc", "deno.lock")[0]
    settings = commented_json(project, manifest) if manifest != "deno.lock" else {}
    task = string(settings, "tasks", "test") or string(settings, "tasks", "test", "command")
    task = task or string(project.json("package.json"), "scripts", "test")
    is_plain = _PLAIN_TEST.fullmatch(task) and "--watch" not in task
    direct = task if is_plain else "deno test --allow-all"
    check = "deno task test" if task and not is_plain and "--watch" not in task else direct
    has_tests = bool(task or project.matching(_TEST_FILES))
    pin = pinned_version(project, ".dvmrc", "deno", parts=3)
    # Deno's images have tags for whole versions only.
    pin = pin if pin and pin[0].count(".") == 2 else None
    tasks = " ".join(map(str, table(settings, "tasks").values()))
    linters = {
        "lint": Linter("deno lint"),
        "fmt": Linter("deno fmt --check", formats=formats("deno fmt", SUFFIXES)),
    }
    return Toolchain(
        # This fetches what the tests import by its address too, which `deno install` does not.
        setup=(direct.replace("deno test", "deno test --no-run", 1) if has_tests else "deno install",),
        setup_reason=manifest,
        checks=(check,) if has_tests else (),
        checks_reason=f"the test task in {manifest}" if task else manifest,
        dependency_files=tuple(
            project.matching(r"(.*/)?(deno\.(jsonc?|lock)|package\.json|import_map\.json|\w*deps\w*\.ts)")
        ),
        image=f"denoland/deno:{pin[0] if pin else 'latest'}",
        image_reason=f"{pin[1]} asks for Deno {pin[0]}" if pin else manifest,
        program="deno",
        linters=tuple(
            linter for name, linter in linters.items() if name in settings or f"deno {name}" in tasks
        ),
    )


LANGUAGE = Language(
    name="Deno",
    detect=detect_deno,
    # Without a manifest, JavaScript is taken to be for Node.
    sources=r"(?!)",
    manifests=r"deno\.jsonc?",
    index="jsr",
    index_hosts=("jsr.io", "npm.jsr.io", "deno.land"),
    other_indexes=("npm",),
    # Deno's makers publish it on PyPI, and every image has Python by then.
    installers={
        "deno": "python3 -m venv /opt/deno; /opt/deno/bin/pip install --no-cache-dir --cert $bundle deno; "
        "ln -s /opt/deno/bin/deno /usr/local/bin/deno"
    },
    variables={"DENO_DIR": "~/.cache/deno", "DENO_NO_UPDATE_CHECK": "1", "DENO_NO_PROMPT": "1"},
)
