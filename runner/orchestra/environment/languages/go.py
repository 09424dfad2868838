"""Go projects: one module, or a workspace of several."""

import re
import shlex

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats
from orchestra.environment.project import Project


def detect_go(project: Project) -> Toolchain | None:
    manifests = project.present("go.work", "go.mod")
    if not manifests:
        return None
    text = project.text(manifests[0])
    pin = re.search(r"^toolchain +go(1\.\d+)", text, re.M) or re.search(r"^go +(1\.\d+)", text, re.M)
    # The version is a minimum. Before 1.21 nothing enforced it, so code and dependencies often need a newer one.
    is_binding = pin and int(pin[1][2:]) >= 21
    is_vendored = "vendor/modules.txt" in project.paths
    targets = "./..."
    if manifests[0] == "go.work":
        # `./...` stops at the edge of a module, and a workspace's root is often none.
        members = re.findall(r"^(?:use +|[ \t]+)(\.[\w./-]*)[ \t]*(?://.*)?$", text, re.M)
        targets = shlex.join(f"{member.rstrip('/')}/..." for member in members) or targets
    return Toolchain(
        setup=() if is_vendored else ("go mod download",),
        setup_reason="Go's modules are vendored" if is_vendored else manifests[0],
        checks=(f"go test {targets}",),
        checks_reason=manifests[0],
        dependency_files=tuple(project.matching(r"(.*/)?go\.(mod|sum|work|work\.sum)")),
        image=f"golang:{pin[1] if pin and is_binding else 1}",
        image_reason=f"{manifests[0]} asks for Go {pin[1]} or newer" if pin else manifests[0],
        program="go",
        linters=_linters(project, targets),
    )


def _linters(project: Project, targets: str) -> tuple[Linter, ...]:
    """Return vet and gofmt, which come with Go and need no settings, and golangci-lint where it has some."""
    linters = [Linter(f"go vet {targets}"), Linter("", formats=formats("gofmt -w", "go"))]
    for file in project.matching(r"\.golangci\.(ya?ml|toml|json)")[:1]:
        # Each major version refuses the other's settings.
        is_second = re.search(r"""^\s*"?version"? *[:=] *["']?2""", project.text(file), re.M)
        module = f"github.com/golangci/golangci-lint{'/v2' if is_second else ''}/cmd/golangci-lint"
        linters.append(
            Linter(f"golangci-lint run {targets}", (f"GOTOOLCHAIN=auto go install {module}@latest",))
        )
    return tuple(linters)


LANGUAGE = Language(
    name="Go",
    detect=detect_go,
    sources=r".*\.go",
    manifests=r"go\.(mod|work)",
    index="go",
    index_hosts=("proxy.golang.org", "sum.golang.org"),
    # Some of the standard library needs a C compiler, which Debian only recommends.
    system_packages={"go": {"apt-get": "golang-go gcc libc6-dev", "apk": "go", "*": "golang"}},
    variables={"GOPATH": "~/go"},
)
