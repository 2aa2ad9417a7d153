import bz2
import codecs
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

import pytest

from rungraph_ingest.api import InputLimits, read_path, read_runs
from rungraph_ingest.sources.limits import RATIO_EXEMPT_BYTES
from rungraph_schema.changes import Failure
from rungraph_schema.errors import LimitExceeded, NotALog, UnreadableLog
from rungraph_schema.parse_output import encode_observation
from tests.ingest.samples import (
    PARSE_OPTIONS,
    NonSeekableStream,
    load_example_log,
    make_observation,
    make_tar,
    make_zip,
    parse_bytes,
    write_file,
)

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40)


def make_encoder(encoding, byte_order_mark=b""):
    return lambda log: byte_order_mark + log.decode().replace("\n", "\r\n").encode(encoding)


CONVERTERS = {
    "gzip": gzip.compress,
    "gzip in two parts": lambda log: gzip.compress(log[:999]) + gzip.compress(log[999:]),
    "xz": lambda log: lzma.compress(log, preset=0),
    "bzip2": bz2.compress,
    "zstd": zstd.compress,
    "zstd with a skippable frame": lambda log: b"\x50\x2a\x4d\x18" + bytes(4) + zstd.compress(log),
    "zip": lambda log: make_zip({"job/1_apply.txt": log, "logo.png": PNG, "job/": b""}),
    "tar": lambda log: make_tar({"BMW.md": b"# Notes", "./apply.log": log}),
    "nested": lambda log: make_zip(
        {"a.tgz": gzip.compress(make_tar({"b.zip": make_zip({"c.zst": zstd.compress(log)})}))}
    ),
    "utf-8 with a mark": lambda log: codecs.BOM_UTF8 + log,
    "utf-16": make_encoder("utf-16"),
    "utf-16 big-endian": make_encoder("utf-16-be", codecs.BOM_UTF16_BE),
    "utf-16 with no mark": make_encoder("utf-16-le"),
    "utf-32": make_encoder("utf-32"),
    "utf-16 in gzip": lambda log: gzip.compress(make_encoder("utf-16")(log)),
    "parse output": lambda log: encode_observation(parse_bytes(log)[0]) + b"\n\n",
    "parse output from PowerShell": lambda log: make_encoder("utf-16")(encode_observation(parse_bytes(log)[0]) + b"\n"),
}


@pytest.mark.parametrize("opener", [io.BytesIO, NonSeekableStream])
@pytest.mark.parametrize("form", CONVERTERS)
def test_every_format_of_a_log_yields_the_same_run(form, opener):
    (expected,) = parse_bytes(load_example_log(2))
    (run,) = read_runs(opener(CONVERTERS[form](load_example_log(2))), "misleading.bz2", PARSE_OPTIONS)
    assert expected.shape.references
    assert run.model_dump(exclude={"source", "directory_hashes"}) == expected.model_dump(
        exclude={"source", "directory_hashes"}
    )


def test_member_name_includes_the_enclosing_archives():
    assert parse_bytes(CONVERTERS["nested"](load_example_log(2)), "x.zip")[0].source == "x.zip/a.tgz/b.zip/c.zst"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", "empty"),
        (gzip.compress(b"\n"), "empty"),
        (b'{"values":"' + b"x" * 20_000_000 + b'"}', "JSON of another kind"),
        (b'{"version": 4, "resources": []}', "JSON of another kind"),
        (b'# The network\nresource "aws_vpc" "eks" {\n}\n', "Terraform configuration"),
        (b"digraph G {\n}\n", "terraform graph"),
        (make_zip({}), "an archive with no log"),
        (PNG, "an image"),
        (b"BMW is a maker of cars.\n", "text with no Terraform"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_file_error_describes_its_type(content, kind):
    with pytest.raises(NotALog, match=f"^a.log: not a log, plan or state: it seems to be .*{kind}.*TF_LOG=trace"):
        parse_bytes(content)


@pytest.mark.parametrize("form", ["gzip", "xz", "tar"])
def test_truncated_file_yields_its_runs_and_then_raises(form):
    content = CONVERTERS[form](load_example_log(2))
    runs = read_runs(io.BytesIO(content[: len(content) // 2]), "a.log", PARSE_OPTIONS)
    assert next(runs).id == parse_bytes(load_example_log(2))[0].id
    with pytest.raises(UnreadableLog, match="truncated"):
        next(runs)


def test_tar_truncated_between_members_raises():
    content = make_tar({"a.log": load_example_log(2), "b.log": load_example_log(4)})
    with pytest.raises(UnreadableLog, match="truncated"):
        parse_bytes(content[: content.index(b"b.log\0")])


def test_truncated_zip_is_rejected():
    with pytest.raises(UnreadableLog, match="zip data is corrupt"):
        parse_bytes(make_zip({"a.log": load_example_log(2)})[:-100])


def test_zip_method_with_unbounded_memory_is_rejected():
    with pytest.raises(UnreadableLog, match="other than deflate"):
        parse_bytes(make_zip({"a.log": load_example_log(2)}, zipfile.ZIP_BZIP2))


def test_gzip_bomb_is_rejected_early():
    bomb = io.BytesIO(gzip.compress(b"\n" * RATIO_EXEMPT_BYTES) * 400)
    with pytest.raises(LimitExceeded, match="250 times the compressed size"):
        list(read_runs(bomb, "a.gz", PARSE_OPTIONS))
    assert bomb.tell() < len(bomb.getvalue()) / 5


def test_small_file_is_exempt_from_the_ratio_limit():
    padded = load_example_log(2)[:5000] + b"\n" * 4_000_000 + load_example_log(4)[:5000]
    assert len(parse_bytes(zstd.compress(padded))) == 2


def test_zip_bomb_is_rejected_before_any_member_is_read():
    runs = read_runs(
        io.BytesIO(make_zip({"a.log": load_example_log(2), "b": bytes(5 * RATIO_EXEMPT_BYTES)})), "a.zip", PARSE_OPTIONS
    )
    with pytest.raises(LimitExceeded, match="250 times the compressed size"):
        next(runs)


def test_oversized_tar_header_is_rejected():
    entry = tarfile.TarInfo("header")
    entry.type, entry.size = tarfile.XHDTYPE, 1 << 30
    with pytest.raises(LimitExceeded, match="tar header"):
        parse_bytes(entry.tobuf())


@pytest.mark.parametrize(
    ("form", "limits", "message"),
    [
        ("gzip", InputLimits(expanded_bytes=100_000), "limit of 100,000 bytes"),
        ("nested", InputLimits(nesting_depth=4), "limit of 4 nested"),
        ("gzip", InputLimits(runs=0), "limit of 0 runs"),
        ("zip", InputLimits(member_count=1), "limit of 1 files"),
        ("parse output", InputLimits(run_bytes=100), "line 1 exceeds the limit of 100 bytes"),
    ],
)
def test_error_message_names_the_exceeded_limit(form, limits, message):
    with pytest.raises(LimitExceeded, match=message):
        parse_bytes(CONVERTERS[form](load_example_log(2)), limits=limits)


def test_tar_and_its_members_are_not_counted_twice():
    tar = make_tar({"a.log": load_example_log(2)})
    assert len(parse_bytes(gzip.compress(tar), limits=InputLimits(expanded_bytes=len(tar), nesting_depth=2))) == 1


def test_parse_output_is_redacted_again():
    run = make_observation(1, failures=[Failure(message="cannot reach https://admin:hunter2pass@db.example.com")])
    (parsed_run,) = parse_bytes(encode_observation(run))
    assert "db.example.com" in parsed_run.failures[0].message
    assert "hunter2pass" not in parsed_run.failures[0].message


def test_parse_output_of_a_newer_format_requests_an_upgrade():
    with pytest.raises(UnreadableLog, match=r"line 1: .*upgrade rungraph"):
        parse_bytes(encode_observation(make_observation(1)).replace(b'"format":1', b'"format":2'))


def test_directory_with_no_log_raises(tmp_path):
    write_file(tmp_path / "notes.txt", b"hello")
    with pytest.raises(NotALog, match="no log, plan or state found"):
        list(read_path(str(tmp_path), PARSE_OPTIONS))
