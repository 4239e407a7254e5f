"""An HTTP server with LibreTranslate's and Apertium's translation endpoints, and a web page."""

from taiyaku.utils.errors import make_missing_extra_error

try:
    from taiyaku.server.app import create_app
    from taiyaku.server.runner import check_options, serve
except ModuleNotFoundError as error:
    raise make_missing_extra_error("The server", "serve") from error

__all__ = ["check_options", "create_app", "serve"]
