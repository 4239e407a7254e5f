"""`taiyaku export`."""

from taiyaku.cli.options import ModelDirectory, ModelLanguage, OutputDirectory
from taiyaku.cli.runtime import load_model
from taiyaku.utils.errors import make_missing_extra_error


def run_command(
    model_directory: ModelDirectory,
    output_directory: OutputDirectory,
    source: ModelLanguage = None,
    target: ModelLanguage = None,
) -> None:
    """Export one direction of a Transformer model, with its tokenizers, for CTranslate2."""
    try:
        from taiyaku.interop.ctranslate2 import export_model
    except ModuleNotFoundError as error:
        raise make_missing_extra_error("export", "export") from error

    model = load_model(model_directory, "cpu")
    export_model(model.artifacts, model.network, model.resolve_language_pair(source, target), output_directory)
