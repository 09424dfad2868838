import pytest

from orchestra.config.definitions import (
    delete_definition,
    list_definitions,
    read_definition,
    validate_definition,
    version_of,
    write_definition,
)
from orchestra.core.errors import UsageError
from tests.support.teams import Files


def test_listing_hides_what_is_overridden_and_keeps_what_is_broken():
    files = Files({".orchestra/agents/reviewer.yaml": "role: Ours", ".orchestra/agents/bad.yaml": "a: b: c"})
    listed = [(definition.id, definition.path) for definition in list_definitions(files, "agent")]
    assert listed[:2] == [
        ("bad", ".orchestra/agents/bad.yaml"),
        ("reviewer", ".orchestra/agents/reviewer.yaml"),
    ]
    assert ("explorer", None) in listed and ("reviewer", None) not in listed
    assert read_definition(files, "agent", "reviewer").text == "role: Ours"
    with pytest.raises(UsageError, match="Did you mean `research`"):
        read_definition(files, "workflow", "reserch")


def test_text_is_validated_as_if_it_were_saved(home):
    files = Files({".orchestra/workflows/outer.yaml": "type: loop\nagents: [inner]"})
    loaded = validate_definition(files, "agent", "a", "provider_options: {k: v}", home=home)
    assert (loaded.team.agents[0].id, len(loaded.risks)) == ("a", 1)
    for kind, text, said in [
        ("agent", "role: r\ntools: [shel]", "inner.yaml:2: Unknown tool"),
        ("agent", "id: other", "is not `inner`"),
        ("agent", "", "empty"),
        ("workflow", "type: loop\nagents: [outer]", "inner → outer → inner"),
    ]:
        with pytest.raises(UsageError, match=said):
            validate_definition(files, kind, "inner", text, home=home)


def test_text_is_validated_in_the_format_of_the_file_that_it_replaces(home):
    files = Files({".orchestra/agents/a.json": "{}"})
    validate_definition(files, "agent", "a", '{"role": "r"}', home=home)
    with pytest.raises(UsageError, match=r"a\.json:1: This is not valid JSON"):
        validate_definition(files, "agent", "a", "role: r", home=home)


def test_a_file_that_changed_is_not_overwritten(tmp_path):
    path = tmp_path / write_definition(tmp_path, "agent", "a", "role: one", replacing="")
    write_definition(tmp_path, "agent", "a", "role: two", replacing=version_of("role: one"))
    for stale in ("", version_of("role: one")):
        with pytest.raises(UsageError):
            write_definition(tmp_path, "agent", "a", "role: three", replacing=stale)
    assert path.read_text() == "role: two"
    delete_definition(tmp_path, "agent", "a")
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("id", ["../config", "a/b", "", ".hidden", "a\\b", "a\n", "x" * 81])
def test_an_id_cannot_name_a_path(tmp_path, id):
    with pytest.raises(UsageError, match="cannot be an id"):
        write_definition(tmp_path, "agent", id, "role: r")
    with pytest.raises(UsageError, match="cannot be an id"):
        delete_definition(tmp_path, "agent", id)


@pytest.mark.parametrize(
    ("target", "allowed"), [("outside", False), ("repo/.git", False), ("repo/kept", True)]
)
def test_a_link_cannot_steer_a_write_out_of_the_project(tmp_path, target, allowed):
    (tmp_path / "repo").mkdir()
    (tmp_path / target).mkdir()
    (tmp_path / "repo/.orchestra").symlink_to(tmp_path / target)
    if allowed:
        write_definition(tmp_path / "repo", "agent", "a", "role: r")
    else:
        with pytest.raises(UsageError, match="leads outside"):
            write_definition(tmp_path / "repo", "agent", "a", "role: r")
    assert (tmp_path / target / "agents/a.yaml").exists() == allowed
