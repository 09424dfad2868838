import pytest

from orchestra.environment.languages.rust import detect_rust, rust_alternatives
from orchestra.environment.project import Project
from tests.environment.kit import Tree

CRATE = '[package]\nname = "a"\n'
WORKSPACE = '[workspace]\nmembers = ["a", "b"]\npackage.edition = "2024"\n'


def test_a_test_target_gets_the_features_that_it_requires():
    targets = '[[test]]\nrequired-features = ["std", "nightly"]\n[[test]]\nrequired-features = ["serde"]\n'
    assert detect_rust(Project(Tree({"Cargo.toml": CRATE + targets}))).checks == (
        "cargo test --features serde,std",
    )


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (CRATE + 'rust-version = "1.60"', []),
        (CRATE + 'rust-version = "1.100.0"', [("rust:1.100.0", "cargo test")]),
        (CRATE + "[features]\nstd = []", [("rust:1", "cargo test --all-features")]),
        (CRATE + WORKSPACE, [("rust:1", "cargo test --workspace --all-features"), ("rust:1", "cargo test")]),
    ],
)
def test_alternatives(manifest, expected):
    others = rust_alternatives(Project(Tree({"Cargo.toml": manifest})))
    assert [(each.image, *each.checks) for each in others] == expected


def test_only_the_projects_own_linters_are_used():
    assert detect_rust(Project(Tree({"Cargo.toml": CRATE}))).linters == ()
    found = detect_rust(Project(Tree({"Cargo.toml": CRATE, ".github/workflows/ci.yml": "run: cargo clippy"})))
    assert [linter.command for linter in found.linters] == ["cargo clippy -- -D warnings"]


def test_rustfmt_is_told_each_crates_edition():
    files = {"Cargo.toml": WORKSPACE, "rustfmt.toml": "", "a/Cargo.toml": CRATE + "edition.workspace = true"}
    assert detect_rust(Project(Tree(files))).linters[0].formats == {"*.rs": "rustfmt --edition 2024"}
    formats = detect_rust(Project(Tree(files | {"b/Cargo.toml": CRATE}))).linters[0].formats
    assert (formats["a/src/*.rs"], formats["b/src/*.rs"]) == (
        "rustfmt --edition 2024",
        "rustfmt --edition 2015",
    )
