from examples.spaces import demo


def test_demo_puts_the_spaces_back(capsys):
    demo.main(demo.SENTENCES)
    shown = capsys.readouterr().out
    assert "  it works\n  nothing is padded\n  each result is its own\n" in shown
    assert "shape [3, 18]" in shown


def test_shipped_model_is_small():
    assert demo.MODEL.stat().st_size < 1_000_000
