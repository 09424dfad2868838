"""Attachments and pictures in a run's record."""

from dataclasses import replace

import pytest

from orchestra import Attachment, UsageError
from orchestra.core.effects import InboxMessage
from orchestra.models.media_fitting import media_in
from orchestra.records.format import REFS, media_of
from orchestra.records.reader import BadRecord, read
from orchestra.records.verify import validate
from orchestra.repo.git import Git
from tests.support import samples
from tests.support.puppet import FINISH, FIX, PLAN, Puppet, use

pytestmark = pytest.mark.slow


async def test_files_survive_a_push_a_fork_and_a_replay_and_forged_ones_are_refused(here, there):
    model = Puppet(PLAN, PLAN, [FIX, use("shell", command="cat ~/attachments/a.log > copy.log")], FINISH)
    run, _ = await model.run(here.repo, attach=Attachment("a.log", b"ERROR 42\n"), approve_plan=True)
    await run.reject("Like this.", attach=[Attachment("mock.png", samples.picture())])
    await run.wait()
    await run.push()

    taken = await there.take(run, model)
    await taken.approve()
    assert (await taken.wait()).status == "succeeded"
    fork = await taken.fork(2)
    await fork.wait()
    last = model.requests[-1]
    assert fork.id in last.conversation
    assert [last.read(media)[:4] for media in media_in(last.messages)] == [b"\x89PNG"]
    assert b"+ERROR 42" in await fork.patch()
    assert (await fork.replay(trust=True)).same

    git = Git(there.repo)
    record = read(git, git("rev-parse", REFS + run.id).text)
    validate(record, git)
    honest = next(media_of(record.events[0]))
    for change, cause in (
        ({"name": "../.bashrc"}, "not a plain one"),
        ({"commit": "HEAD"}, "full id"),
        ({"commit": "0" * 40}, "not among its ancestors"),
        ({"commit": record.commit}, "is missing"),
        ({"size": 1}, "stated size"),
    ):
        forged = InboxMessage("1", "message", "Look.", (replace(honest, **change),))
        with pytest.raises(BadRecord, match=cause):
            validate(replace(record, inbox=[forged]), git)


@pytest.mark.parametrize("wrap", [str.encode, samples.pdf], ids=["log", "pdf"])
async def test_a_secret_in_an_attachment_stops_the_push(here, wrap, monkeypatch, tmp_path):
    # It is too long to be shown, so no event holds its text.
    file = Attachment("a", wrap("padding " * 1100 + "correct-horse-battery"))
    run, _ = await Puppet(FIX, FINISH).run(here.repo, attach=[file])
    await run.push(to_file=tmp_path / "unaware.bundle")
    monkeypatch.setenv("DEPLOY_TOKEN", "correct-horse-battery")
    with pytest.raises(UsageError, match="An attachment"):
        await run.push()
