import asyncio

import pytest

from facebits import AsyncClient
from facebits_core.errors import NotFoundError, StateError
from facebits_server.server import Server
from tests.serving import FREE_PORT, numbered, random_codes

LONG = 120


@pytest.fixture
def run(root):
    """Runs a coroutine function with a client and the gallery "people"."""

    async def main(address, scenario):
        async with AsyncClient(address) as client:
            return await scenario(client, await client.gallery("people"))

    with Server(root, FREE_PORT) as server:
        yield lambda scenario: asyncio.run(main(server.address, scenario))


def test_calls_run_side_by_side_with_the_results_and_errors_of_plain_ones(run, stall):
    ids, codes = stall("ids"), random_codes(4)

    async def scenario(client, people):
        slow = asyncio.create_task(people.ids())
        found = await asyncio.gather(*(people.search(codes=code, k=1) for code in codes))
        assert [each.ids[0][0] for each in found] == numbered(4)
        assert not slow.done()
        ids.go.set()
        assert await slow == numbered(4)

        assert (await people.count(), await people.has("face-0")) == (4, True)
        with pytest.raises(NotFoundError):
            await people.faces("nobody")
        other = await client.create_gallery("other")
        await other.add("copy", codes=codes[0])
        job = await people.start_duplicates(other)
        [twice] = await (await client.job(job.id)).result()
        assert (twice.id, twice.other_id) == ("face-0", "copy")
        await client.close()
        with pytest.raises(StateError, match="closed"):
            await people.count()

    run(scenario)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("ids", lambda people: people.ids()),
        ("remove", lambda people: people.remove("face-0")),
        ("add", lambda people: people.add("x", codes=random_codes(1))),
        ("enrol", lambda people: people.enrol("x", codes=random_codes(1, seed=1))),
        ("cluster", lambda people: people.cluster()),
    ],
)
def test_cancelling_a_task_stops_the_work_on_the_server(run, stall, name, call):
    work = stall(name)

    async def scenario(client, people):
        task = asyncio.create_task(call(people))
        assert await asyncio.to_thread(work.begun.wait, LONG)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(work.stopped.wait, LONG)
        return await people.count(), await client.jobs()

    assert run(scenario) == (4, [])
