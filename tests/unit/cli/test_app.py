from importlib.metadata import version

import pytest
from cli_support import invoke_cli


def test_version_is_printed():
    assert invoke_cli("--version") == f"taiyaku {version('taiyaku')}\n"


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("translate model -i a --input b", "--input/-i"),
        ("translate model -o a -o b", "--output/-o"),
        ("translate model --glossary a --glossary=b", "--glossary"),
        ("train --dev a --dev b", "--dev"),
        ("score a --src a --src b", "--src"),
        ("check model --hyp a --hyp b", "--hyp"),
        ("experiment gumbel --test a --test b", "--test"),
        ("export model --out a --out b", "--out"),
    ],
)
def test_repeated_single_valued_option_is_rejected(arguments, option):
    message = invoke_cli(*arguments.split(), expected_exit_code=2)
    assert f"{option} takes one value but was given 2 times" in message
