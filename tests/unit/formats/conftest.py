import pytest

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_document, read_pairs


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")

    def write_file(name, content):
        path = directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture(scope="module")
def parse_pairs(write_file):
    def parse_pairs(name, content, source="en", target="ja", **options):
        return list(read_pairs(write_file(name, content), ReaderOptions(source, target, **options)))

    return parse_pairs


@pytest.fixture(scope="module")
def parse_document(write_file):
    def parse_document(name, content, target="ja", **options):
        return read_document(write_file(name, content), ReaderOptions("en", target, **options))

    return parse_document
