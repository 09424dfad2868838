import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.repo import packs
from orchestra_sandbox.guest.objects import GitPack


def pack_of(name=b"file", *, data=b"data", mode=b"100644", with_blob=True):
    pack = GitPack("sha1")
    blob = (pack if with_blob else GitPack("sha1")).add(b"blob", data)
    tree = pack.add(b"tree", b"%b %b\0%b" % (mode, name, bytes.fromhex(blob)))
    return b"".join(pack.chunks()), tree


def test_a_good_pack_becomes_a_child_of_the_given_parent(checkpoints):
    commit = checkpoints.receive(*pack_of(), checkpoints.base)
    assert checkpoints.files(commit).read("file") == b"data"
    assert checkpoints.is_ancestor(checkpoints.base, commit)


@pytest.mark.parametrize(
    ("pack", "tree"),
    [
        *(pack_of(name) for name in (b".git", b".GIT", b"..", b"a/b", b"git~1")),
        pack_of(b".gitmodules", mode=b"120000"),
        pack_of(with_blob=False),
        pack_of(mode=b"40000"),
        (pack_of()[0], "0" * 40),
        (pack_of()[0], pack_of()[1] + "\nparent " + "1" * 40),
        (pack_of()[0][:-30], pack_of()[1]),
        (b"", pack_of()[1]),
    ],
    ids=lambda _: "",
)
def test_a_bad_pack_is_refused_and_leaves_nothing(checkpoints, pack, tree):
    with pytest.raises(packs.BadPack):
        checkpoints.receive(pack, tree, checkpoints.base)
    assert list(checkpoints.folder.glob("objects/pack/*")) == []


def test_a_small_pack_that_unpacks_to_too_much_is_refused(checkpoints, monkeypatch):
    pack, tree = pack_of(data=bytes(2**21))
    checkpoints.receive(pack, tree, checkpoints.base)
    monkeypatch.setattr(packs, "MAX_BYTES", 2**20)
    with pytest.raises(packs.BadPack, match="larger than 1 MB"):
        checkpoints.receive(pack, tree, checkpoints.base)


@given(st.integers(0, 60), st.binary(min_size=1, max_size=12))
def test_damage_is_refused_or_left_to_git_but_never_crashes(place, noise):
    pack = pack_of()[0]
    try:
        whole = packs.with_commit(pack[:place] + noise + pack[place + 1 :], b"commit", "sha1")
    except packs.BadPack:
        return
    assert whole.startswith(b"PACK\0\0\0\2\0\0\0\3")
