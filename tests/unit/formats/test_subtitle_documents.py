import pytest
from document_samples import TIMING, get_texts, read_document, render_uppercase


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("One long\nsentence.", ["One long sentence."]),
        ("<i>One long</i>\n<i>sentence.</i>", ["One long sentence."]),
        ("{\\an8}<i>Two\nlines</i>", ["Two lines"]),
        ("- Yes?\n- No,\nnever.", ["Yes?", "No, never."]),
        ("a < b\n\nstray text", ["a < b", "stray text"]),
        (f"No blank line\n2\n{TIMING}\nNext", ["No blank line", "Next"]),
        ("♪ ♪", []),
    ],
)
def test_srt_cue_is_read_whole(cue, expected):
    assert get_texts(read_document("srt", f"1\n{TIMING}\n{cue}\n")) == expected


def test_webvtt_keeps_everything_but_cue_text():
    header = f"WEBVTT title\n\nNOTE a comment\n\nSTYLE\n::cue {{ color: red }}\n\nintro\n{TIMING} align:left\n"
    document = read_document("vtt", f"{header}<v Ann>a &amp; b\n<v Bob>c</v>\n\nnext\n00:03.000 --> 00:04.000\n \nd")
    expected = f"{header}<v Ann>A &amp; B\n<v Bob>C</v>\n\nnext\n00:03.000 --> 00:04.000\n \nD"
    assert render_uppercase(document).decode() == expected


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        ("de", ["Kurzer Satz."]),
        ("de", ["Ich habe gestern meinen alten", "Freund am Bahnhof getroffen."]),
        ("fr", ["Tu viens avec nous ce", "soir ? Oui, avec plaisir !"]),
        ("ja", ["昨日、駅の近くで古い友達に", "ばったり会いました。"]),
    ],
)
def test_cue_is_wrapped_evenly(target, lines):
    translation = ("" if target == "ja" else " ").join(lines)
    output = read_document("srt", f"1\r\n{TIMING}\r\nText\r\n", target=target).render([translation])
    assert output.decode().split("\r\n")[2:-1] == lines


def test_legacy_encoding_falls_back_to_utf8():
    document = read_document("srt", f"1\n{TIMING}\ncafé".encode("cp1252"), encoding="cp1252")
    assert document.render(["thé"]).endswith(b"th\xe9")
    assert document.render(["猫"]).endswith("猫".encode())
