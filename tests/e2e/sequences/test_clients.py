"""Sequences in the Python clients and on the command line."""

import asyncio
import json

import numpy as np
import pytest
from ragtime_client import AsyncClient

from tests.e2e.sequences.chunks import joined, send
from tests.e2e.sequences.models import recording, total
from tests.e2e.support.calls import assert_same_bits, refusal, run


def test_a_block_ends_its_sequence_and_keeps_the_last_steps(client):
    x = recording(10)
    with client.sequence("tagger") as sequence:
        answers = [sequence.send(x[:4].astype(np.float64)), sequence.send({"x": x[4:].tolist()})]
    assert sequence.close() is sequence.close()
    whole = client.predict("tagger", [x])["y"].values[0]
    assert_same_bits(joined([*answers, sequence.close()])["y"], whole)
    with pytest.raises(ValueError, match="has ended"):
        sequence.send(x)
    with refusal("INVALID_ARGUMENT", "is not open"):
        send(client, "tagger", sequence.id, end=True)


def test_an_exception_ends_the_sequence_too(client):
    with pytest.raises(KeyError), client.sequence("total", id=31) as sequence:
        sequence.send([1])
        raise KeyError
    with refusal("INVALID_ARGUMENT", 'sequence "31" is not open'):
        send(client, "total", "31", [1])


def test_an_unused_sequence_calls_nothing(client):
    with client.sequence("no such model") as sequence:
        pass
    assert len(sequence.close()) == 0


def test_ids_differ_and_cannot_be_empty(client):
    assert len({client.sequence("total").id for _ in range(1000)}) == 1000
    with pytest.raises(ValueError, match="cannot be empty"):
        client.sequence("total", id="")


def test_options_apply_to_each_chunk_and_to_the_last_steps(client):
    x = recording(6)
    with client.sequence("tagger", outputs=["y"], reduce="argmax") as sequence:
        first = sequence.send(x)
    whole = client.predict("tagger", [x], reduce="argmax")["y"].values[0]
    assert_same_bits(joined([first, sequence.close()])["y"], whole)


def test_asyncio_keeps_the_order_of_concurrent_sends(server):
    async def stream(client, first):
        async with client.sequence("history") as sequence:
            answers = await asyncio.gather(*(sequence.send([first + i]) for i in range(20)))
        return answers[-1]["all"].values[0].tolist()

    async def main():
        async with AsyncClient(server.grpc) as client:
            return await asyncio.gather(*(stream(client, 100 * each) for each in range(10)))

    assert asyncio.run(main()) == [list(range(100 * each, 100 * each + 20)) for each in range(10)]


def test_a_cancelled_task_leaves_its_chunk_uncounted(server):
    async def main():
        async with AsyncClient(server.grpc) as client, client.sequence("total") as sequence:
            await sequence.send([0])
            counted = 0
            for turns in range(200):
                task = asyncio.create_task(sequence.send([1]))
                for _ in range(turns % 50):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                counted += not task.cancelled()
            assert counted < 200
            assert total(await sequence.send([0])) == counted

    asyncio.run(main())


def test_the_command_line_sends_chunks(server):
    def predict(*flags):
        flags = f"--server={server.grpc}", "--format=json", "--sequence-id=shell", *flags
        return run("ragtime", "predict", "total", "-", *flags, input="[[2]]")

    assert predict("--chunk=1").returncode == 0
    assert json.loads(predict("--chunk=2", "--last").stdout)["outputs"]["y"]["values"] == [[4]]
    assert "is not open" in predict("--chunk=3").stderr
    assert "requires --chunk" in predict().stderr
    assert "needs chunks" in run("ragtime", "models", "total", f"--server={server.grpc}").stdout
