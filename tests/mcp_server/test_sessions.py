import asyncio
import threading

from tests.support.assistant import assistant_in
from tests.support.providers import quota, say
from tests.support.providers.server import KEY
from tests.support.runs import MODEL, serving


async def test_a_session_outlives_its_server_and_keeps_to_its_budget(tmp_path, home):
    script = [say("First"), quota(), say(""), say("Third").using(input=10, output=100_000)]
    with serving(script) as fake:
        async with assistant_in(tmp_path) as orchestra:
            id = (await orchestra.spawn_session(model=MODEL, system="Be brief.", max_budget=1))["id"]
            await orchestra.send_message(session_id=id, message=f"My key is {KEY}")
            assert MODEL in await orchestra.refusal("send_message", session_id=id, message="Unanswered")
        async with assistant_in(tmp_path) as orchestra:
            await orchestra.send_message(session_id=id, message="Two")
            await orchestra.send_message(session_id=id, message="Three")
            assert "of its $1.00 left" in await orchestra.refusal(
                "send_message", session_id=id, message="Four"
            )
    last = fake.requests[-1]
    assert len(fake.requests) == 4 and last.system == "Be brief."
    assert "My key is [redacted]\nFirst\nTwo" in last.text and "Unanswered" not in last.text
    assert KEY not in (home.root / f"sessions/{id}.json").read_text()


async def test_a_busy_session_takes_no_second_message_and_stays_killed(tmp_path, home):
    asked, killed = threading.Event(), threading.Event()
    with serving(lambda _: asked.set() or (killed.wait(100) and "Late")):
        async with assistant_in(tmp_path) as orchestra:
            id = (await orchestra.spawn_session(model=MODEL))["id"]
            first = asyncio.create_task(orchestra.send_message(session_id=id, message="One"))
            assert await asyncio.to_thread(asked.wait, 100)
            assert "still answering" in await orchestra.refusal("send_message", session_id=id, message="Two")
            await orchestra.kill_session(session_id=id)
            killed.set()
            assert (await first)["text"] == "Late"
    assert list((home.root / "sessions").iterdir()) == []
