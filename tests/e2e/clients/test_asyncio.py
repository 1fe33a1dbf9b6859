import asyncio

from ragtime_client import AsyncClient, ModelState

from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import refusal
from tests.e2e.support.load import eventually, metric


async def until_queued(server, count):
    await asyncio.to_thread(eventually, lambda: metric(server, "ragtime_queued_requests") == count)


def test_every_method(server):
    async def main():
        async with AsyncClient(server.grpc) as client:
            assert await client.ready()
            assert ModelState("double", "1", "READY", "") in await client.models()
            assert (await client.describe("bert")).max_length == 40
            with refusal("NOT_FOUND", "triple"):
                await client.predict("triple", [[1]])
            return await asyncio.gather(*(client.predict("double", [[n]]) for n in range(100)))

    assert [each["y"].values.item() for each in asyncio.run(main())] == list(range(0, 200, 2))


def test_calls_run_side_by_side(server, client):
    """All of them wait in the server at once, which calls that ran in turn could never do."""
    sequences = [[n] * 384 for n in range(4)]

    async def main():
        async with AsyncClient(server.grpc) as ours:
            with blocked(server):
                calls = [ours.predict("blockable", [x], timeout=60) for x in sequences]
                answers = asyncio.gather(*calls)
                await until_queued(server, 1 + len(sequences))
            return await answers

    answers = [each["y"].values[0].tolist() for each in asyncio.run(main())]
    assert answers == client.predict("blockable", sequences)["y"].values.tolist()


def test_cancelling_a_task_frees_its_place(server):
    async def main():
        async with AsyncClient(server.grpc) as client:
            task = asyncio.create_task(client.predict("blockable", [[1] * 384]))
            await until_queued(server, 2)
            task.cancel()
            await until_queued(server, 1)
            return task

    with blocked(server):
        assert asyncio.run(main()).cancelled()
