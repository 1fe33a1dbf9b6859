from tests.soak.run import CLIENTS, soak


def test_ten_seconds_of_the_soak(tmp_path):
    outcomes = soak(tmp_path, seconds=10).outcomes
    assert {client for client, _ in outcomes} == {client.__name__ for client in CLIENTS}
