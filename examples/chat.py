"""Chats with SmolLM2 through `ragtime chat`, and shows that company does not change an answer."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ragtime_client import Client, Generation

from examples.export import export_with_optimum
from examples.local_server import BIN, LocalServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is ragtime music?"
OTHERS = [f"Tell me about the number {number}." for number in range(15)]


def export() -> Path:
    return export_with_optimum(MODEL, "text-generation-with-past")


def ask(client: Client, question: str) -> Generation:
    messages = [{"role": "user", "content": question}]
    return client.generate("smol", messages, max_tokens=60, temperature=0.7, seed=1, logprobs=0)


def compare(client: Client, question: str) -> None:
    start = time.perf_counter()
    alone = ask(client, question)
    middle = time.perf_counter()
    with ThreadPoolExecutor(1 + len(OTHERS)) as pool:
        crowd = list(pool.map(lambda each: ask(client, each), [question, *OTHERS]))
    crowd_rate = sum(len(each.tokens) for each in crowd) / (time.perf_counter() - middle)
    print(f"> {question}\n{alone.text}\n")
    print(f"Alone, that came at {len(alone.tokens) / (middle - start):.0f} tokens a second.")
    print(f"Sent again with {len(OTHERS)} other questions, all came at {crowd_rate:.0f}.")
    verdict = "the same, bit for bit" if crowd[0].tokens == alone.tokens else "NOT the same"
    print(f"Its sampled tokens and their log-probabilities were {verdict}.")


def main(words: list[str]) -> None:
    with LocalServer(f"smol={export()}") as server, Client(server.grpc) as client:
        compare(client, " ".join(words) or QUESTION)
        if sys.stdin.isatty() and not words:
            print(f"\nYour turn, here or at http://{server.http}/. Ctrl-D ends the chat.")
            command = [
                f"{BIN}/ragtime",
                "chat",
                f"--server={server.grpc}",
                "--max-tokens=300",
                "smol",
            ]
            subprocess.run(command, check=False)


if __name__ == "__main__":
    main(sys.argv[1:])
