from tests.support.cli_reference import PAGE, reference


def test_the_reference_is_true_to_the_commands():
    assert PAGE.read_text() == reference(), "Run `python -m tests.support.cli_reference` to write it again."
