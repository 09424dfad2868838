"""Attachments on their way to a worker."""

import pytest

from orchestra import Attachment, UsageError
from tests.support import samples
from tests.support.fleet import until
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import FINISH, FIX, serving

pytestmark = pytest.mark.xdist_group("fleet")


async def test_files_reach_a_worker_with_the_goal_and_with_a_message_to_a_live_run(sender, gate, monkeypatch):
    def script(asked):
        if asked.step == 0:
            gate.hold()
            return FIX
        return FINISH if len(asked.files) == 2 else call("shell", command=f"sleep 0.2 # {asked.step}")

    monkeypatch.setenv("DEPLOY_TOKEN", "correct-horse-battery")
    with serving(script) as model:
        async with sender.worker():
            run = await sender.submit(attach=[Attachment("a.png", samples.picture())])
            await gate.reached()
            with pytest.raises(UsageError, match="was not sent"):
                await run.send("Read.", attach=[Attachment("a.pdf", samples.pdf("correct-horse-battery"))])
            await run.send("And this.", attach=[Attachment("b.png", samples.picture((0, 0, 255)))])
            gate.open()
            assert (await run.wait()).status == "succeeded"
            await until(lambda: not git(sender.remote, "for-each-ref", "refs/orchestra/files/"))
    assert [file.image.getpixel((0, 0)) for file in model.requests[-1].files] == [samples.RED, (0, 0, 255)]
