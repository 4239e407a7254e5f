"""Runs commands in the test process, which avoids importing torch again."""

from typer.testing import CliRunner

from taiyaku.cli.app import build_app


def invoke_cli(*arguments, expected_exit_code=0):
    """Return the command's output. A `UserError` propagates."""
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.stderr if expected_exit_code else result.stdout
