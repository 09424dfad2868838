"""Rust projects, built and tested by Cargo."""

import re
import shlex
from dataclasses import replace
from typing import Any

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.project import Project, string, table

_RELEASE = re.compile(r"1\.\d+(\.\d+)?")
_AUTOMATION = (
    r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|Makefile|[jJ]ustfile"
)
_MAX_FILES = 12
_SURELY_AT_HAND = 80
"""The minor version that any copy of `rust:1` still in use is taken to have reached."""


def detect_rust(project: Project) -> Toolchain | None:
    if "Cargo.toml" not in project.paths:
        return None
    manifest = project.toml("Cargo.toml")
    pins = project.present("rust-toolchain.toml", "rust-toolchain")
    channel = ""
    if pins:
        text = project.text(pins[0]).strip()
        channel = string(project.toml(pins[0]), "toolchain", "channel") if "[" in text else text
    is_release = _RELEASE.fullmatch(channel)
    linters = _linters(project, manifest)
    return Toolchain(
        setup=("cargo fetch",),
        setup_reason="Cargo.toml",
        checks=(f"cargo test{_scope(manifest)}{_required_features(manifest)}",),
        checks_reason="Cargo.toml",
        dependency_files=(*project.matching(r"(.*/)?Cargo\.(toml|lock)|\.cargo/config(\.toml)?"), *pins),
        image=f"rust:{channel if is_release else 1}",
        image_reason=f"{pins[0]} asks for Rust {channel}" if is_release else "Cargo.toml",
        program="cargo",
        linters=tuple(linter for linter, _ in linters),
        origins={
            command: source for linter, source in linters for command in (linter.command, *linter.setup)
        },
    )


def rust_alternatives(project: Project) -> list[Toolchain]:
    """Return the tests with every feature, without the workspace's other members, and on the Rust asked for."""
    if not (first := detect_rust(project)):
        return []
    manifest, found = project.toml("Cargo.toml"), []
    if table(manifest, "features") or _scope(manifest):
        found.append(replace(first, checks=(f"cargo test{_scope(manifest)} --all-features",)))
    if _scope(manifest) and ("package" in manifest or "default-members" in table(manifest, "workspace")):
        found.append(replace(first, checks=("cargo test",)))
    # `rust:1` is whichever release was the newest when this machine pulled it.
    least = _setting(manifest, manifest, "rust-version")
    if first.image == "rust:1" and _RELEASE.fullmatch(least) and int(least.split(".")[1]) > _SURELY_AT_HAND:
        found.append(replace(first, image=f"rust:{least}", image_reason=f"Cargo.toml asks for Rust {least}"))
    return found


def _scope(manifest: dict[str, Any]) -> str:
    return " --workspace" if table(manifest, "workspace") else ""


def _setting(manifest: dict[str, Any], root: dict[str, Any], key: str) -> str:
    """Return a setting of a package, which may be its workspace's."""
    inherits = "package" not in manifest or table(manifest, "package", key)
    return string(root, "workspace", "package", key) if inherits else string(manifest, "package", key)


def _required_features(manifest: dict[str, Any]) -> str:
    """Return the option for the features without which Cargo silently leaves out a test target."""
    targets = manifest.get("test")
    lists = [table(each).get("required-features") for each in targets] if isinstance(targets, list) else []
    names = sorted({str(name) for each in lists if isinstance(each, list) for name in each})
    stable = [name for name in names if not re.search("nightly|unstable", name)]
    return f" --features {shlex.quote(','.join(stable))}" if stable else ""


def _linters(project: Project, manifest: dict[str, Any]) -> list[tuple[Linter, str]]:
    """Return Clippy and rustfmt where the project uses them, each with the file that shows it."""
    automation = project.matching(_AUTOMATION)[:_MAX_FILES]

    def used(pattern: str, *settings: str) -> str:
        mentions = (file for file in automation if re.search(pattern, project.text(file)))
        return next(iter(project.present(*settings)), "") or next(mentions, "")

    found = []
    has_lints = table(manifest, "lints", "clippy") or table(manifest, "workspace", "lints", "clippy")
    if source := "Cargo.toml" if has_lints else used(r"\bclippy\b", "clippy.toml", ".clippy.toml"):
        command = f"cargo clippy{_scope(manifest)} -- -D warnings"
        found.append((Linter(command, ("cargo clippy --version || rustup component add clippy",)), source))
    if source := used(r"cargo (\+\S+ )?fmt|\brustfmt\b", "rustfmt.toml", ".rustfmt.toml"):
        setup = ("cargo fmt --version || rustup component add rustfmt",)
        found.append((Linter("cargo fmt --all --check", setup, _formats(project, manifest)), source))
    return found


def _formats(project: Project, root: dict[str, Any]) -> dict[str, str]:
    """Return the rustfmt command for each crate's files. Unlike `cargo fmt`, it has to be told the edition."""
    members = project.matching(r".+/Cargo\.toml") if _scope(root) else []
    crates = {"": root} | {
        path.removesuffix("Cargo.toml"): project.toml(path) for path in members[:_MAX_FILES]
    }
    commands = {
        folder: f"rustfmt --edition {shlex.quote(_setting(manifest, root, 'edition') or '2015')}"
        for folder, manifest in crates.items()
        if "package" in manifest
    }
    if len(set(commands.values())) == 1:
        return {"*.rs": next(iter(commands.values()))}
    return {
        f"{folder}{part}/*.rs": command for folder, command in commands.items() for part in ("src", "tests")
    }


LANGUAGE = Language(
    name="Rust",
    detect=detect_rust,
    alternatives=rust_alternatives,
    manifests=r"Cargo\.toml",
    sources=r".*\.rs",
    index="cargo",
    index_hosts=("index.crates.io", "static.crates.io"),
    # Debian keeps a far newer Rust under the first name.
    system_packages={"cargo": {"apt-get": "cargo-web|cargo"}},
    variables={"CARGO_HOME": "~/.cargo"},
)
