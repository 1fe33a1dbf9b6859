import asyncio

from ragtime_client import AsyncClient, ModelState

from tests.e2e.calls import refusal
from tests.e2e.load import blocked, eventually, metric


def test_calls_run_side_by_side(server):
    async def main():
        async with AsyncClient(server.grpc) as client:
            assert await client.ready()
            assert ModelState("double", "1", "READY", "") in await client.models()
            assert (await client.describe("bert")).max_length == 40
            with refusal("NOT_FOUND", "triple"):
                await client.predict("triple", [[1]])
            return await asyncio.gather(*(client.predict("double", [[n]]) for n in range(100)))

    assert [each["y"].values.item() for each in asyncio.run(main())] == list(range(0, 200, 2))


def test_cancelling_a_task_frees_its_place(server):
    async def until_queued(count):
        await asyncio.to_thread(
            eventually, lambda: metric(server, "ragtime_queued_requests") == count
        )

    async def main():
        async with AsyncClient(server.grpc) as client:
            task = asyncio.create_task(client.predict("slow", [[1] * 384]))
            await until_queued(2)
            task.cancel()
            await until_queued(1)
            return task

    with blocked(server):
        assert asyncio.run(main()).cancelled()
