"""Rust projects, built and tested by Cargo."""

import re

from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.project import Project, string, table


def detect_rust(project: Project) -> Toolchain | None:
    if "Cargo.toml" not in project.paths:
        return None
    pins = project.present("rust-toolchain.toml", "rust-toolchain")
    channel = ""
    if pins:
        text = project.text(pins[0]).strip()
        channel = string(project.toml(pins[0]), "toolchain", "channel") if "[" in text else text
    is_release = re.fullmatch(r"1\.\d+(\.\d+)?", channel)
    scope = " --workspace" if table(project.toml("Cargo.toml"), "workspace") else ""
    return Toolchain(
        setup=("cargo fetch",),
        setup_reason="Cargo.toml",
        checks=(f"cargo test{scope}",),
        checks_reason="Cargo.toml",
        dependency_files=(*project.matching(r"(.*/)?Cargo\.(toml|lock)|\.cargo/config(\.toml)?"), *pins),
        image=f"rust:{channel if is_release else 1}",
        image_reason=f"{pins[0]} asks for Rust {channel}" if is_release else "Cargo.toml",
        program="cargo",
    )


LANGUAGE = Language(
    name="Rust",
    detect=detect_rust,
    sources=r".*\.rs",
    index="cargo",
    index_hosts=("index.crates.io", "static.crates.io"),
    # Debian keeps a far newer Rust under the first name.
    system_packages={"cargo": {"apt-get": "cargo-web|cargo"}},
    variables={"CARGO_HOME": "~/.cargo"},
)
