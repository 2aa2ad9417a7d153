import os

import pytest

from rungraph_ingest.sources.files import InputFile, find_files, list_store_files
from tests.ingest.samples import write_file


@pytest.fixture(autouse=True)
def file_tree(tmp_path, monkeypatch):
    for name in ("logs/b.log", "logs/a/1.log", "logs/a/2.txt", "logs/.git/HEAD", "job[1].log"):
        write_file(tmp_path / name, b"x")
    monkeypatch.chdir(tmp_path)


def list_file_names(*paths, **kwargs):
    return [file.name if isinstance(file, InputFile) else str(file) for file in find_files(paths, **kwargs)]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["logs"], ["logs/a/1.log", "logs/a/2.txt", "logs/b.log"]),
        (["logs/**/*.log"], ["logs/a/1.log", "logs/b.log"]),
        (["logs/b.log", "./logs", "logs/*"], ["logs/b.log", "logs/a/1.log", "logs/a/2.txt"]),
        (["job[1].log"], ["job[1].log"]),
        (["-"], ["stdin"]),
        (["gone.log", "*.gz"], ["gone.log: No such file or directory", "*.gz: no file matches"]),
    ],
)
def test_paths_are_expanded(paths, names):
    assert list_file_names(*paths) == names


def test_symlinks_are_followed_except_in_cycles(tmp_path):
    (tmp_path / "logs/a/up").symlink_to("..")
    (tmp_path / "link").symlink_to("logs")
    assert list_file_names("link") == ["link/a/1.log", "link/a/2.txt", "link/b.log"]


def test_fifo_is_read_only_as_an_explicit_argument():
    os.mkfifo("logs/a/pipe")
    assert list_file_names("logs/a") == ["logs/a/1.log", "logs/a/2.txt"]
    assert list_file_names("logs/a/pipe") == ["logs/a/pipe"]


def test_store_files_are_excluded(tmp_path):
    write_file(tmp_path / "logs/a/archive.db", b"x")
    write_file(tmp_path / "logs/a/archive.db-wal", b"x")
    assert list_file_names("logs/a", excluded_paths=list_store_files("logs/a/archive.db")) == [
        "logs/a/1.log",
        "logs/a/2.txt",
    ]


def test_non_utf8_file_name_is_escaped():
    assert InputFile(os.fsdecode(b"caf\xe9.log")).name.encode() == rb"caf\udce9.log"


@pytest.mark.parametrize(
    "url",
    [
        "s3://AKIA:hunter2/x@bucket/a.log",
        "s3://bucket/a.log?X-Amz-Signature=hunter2",
        "https://me:hunter2@localhost/a.log",
    ],
)
def test_url_with_credentials_is_rejected_without_echoing_them(url):
    (problem,) = find_files([url])
    assert not isinstance(problem, InputFile)
    assert "hunter2" not in str(problem)
