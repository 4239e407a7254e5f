import socket
from pathlib import Path

import pytest
from scripted_model import ScriptedModel

from taiyaku import UserError
from taiyaku.cli import serve as serve_command
from taiyaku.server import runner, serve


@pytest.mark.parametrize(("host", "api_key"), [("0.0.0.0", None), ("::", ""), ("", None), ("mt.example", None)])
def test_non_loopback_host_requires_api_key(monkeypatch, host, api_key):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was opened"))
    with pytest.raises(UserError, match="--api-key"):
        serve(ScriptedModel(), host=host, api_key=api_key)


def test_port_in_use_raises_user_error():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(UserError, match="another --host or --port"):
        serve(ScriptedModel(), port=listener.getsockname()[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_size": 0}, "--beam must be"),
        ({"placeholders": ["("]}, "not a regular expression"),
        ({"host": "mt.example"}, "--api-key"),
        ({"glossary_path": Path("absent.csv")}, "absent.csv"),
    ],
)
def test_invalid_option_is_refused_before_model_loads(monkeypatch, options, message):
    monkeypatch.setattr(serve_command, "load_model", lambda *_: pytest.fail("a model was loaded"))
    with pytest.raises((UserError, FileNotFoundError), match=message):
        serve_command.run_command(["model"], port=0, **options)


def test_each_direction_is_warmed_up_before_port_accepts(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    class PortCheckingModel(ScriptedModel):
        def translations(self, *arguments, **options):
            socket.create_server(("127.0.0.1", port)).close()  # fails if the server is listening
            return super().translations(*arguments, **options)

    model = PortCheckingModel()
    monkeypatch.setattr(runner._Server, "run", lambda self, sockets: None)
    serve(model, port=port)
    assert [batch[-1] for batch in model.batches] == ["English", "日本語"]
