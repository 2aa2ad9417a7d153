import gzip
import os

import boto3
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from rungraph_archive.archive import open_archive
from rungraph_ingest.api import read_path
from rungraph_ingest.pipeline.batch import IngestOptions
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.pipeline.worker import IngestWorker
from rungraph_schema.errors import NotALog, UnreadableLog
from tests.ingest.samples import PARSE_OPTIONS, load_example_log, make_zip


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        S3FileSystem.clear_instance_cache()
        bucket = boto3.resource("s3", endpoint_url=settings["AWS_ENDPOINT_URL"]).create_bucket(Bucket="ci-logs")
        bucket.put_object(Key="logs/eks/1.log.gz", Body=gzip.compress(load_example_log(2)))
        bucket.put_object(Key="logs/eks/2.zip", Body=make_zip({"apply.txt": load_example_log(4)}))
        bucket.put_object(Key="logs/eks/notes.txt", Body=b"hello")
        bucket.put_object(Key="logs/eks/", Body=b"")
        yield bucket
    server.stop()


@pytest.mark.parametrize(
    ("url", "sources"),
    [
        ("logs/eks/1.log.gz", ["logs/eks/1.log.gz"]),
        ("logs", ["logs/eks/1.log.gz", "logs/eks/2.zip/apply.txt"]),
        ("logs/eks/", ["logs/eks/1.log.gz", "logs/eks/2.zip/apply.txt"]),
        ("logs/*/*.zip", ["logs/eks/2.zip/apply.txt"]),
    ],
)
def test_objects_prefixes_and_globs_are_read(bucket, url, sources):
    runs = read_path(f"s3://ci-logs/{url}", PARSE_OPTIONS)
    assert [run.source for run in runs] == [f"s3://ci-logs/{source}" for source in sources]


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("ci-logs/gone.log", UnreadableLog),
        ("gone/a.log", UnreadableLog),
        ("ci-logs/logs/eks/notes.txt", NotALog),
    ],
)
def test_error_message_contains_the_invalid_url(bucket, url, error):
    with pytest.raises(error, match=f"^s3://{url}: no"):
        list(read_path(f"s3://{url}", PARSE_OPTIONS))


def test_worker_rereads_an_object_only_after_it_is_replaced(bucket, tmp_path):
    with open_archive(str(tmp_path / "archive.db")) as archive:
        worker = IngestWorker(
            archive, ["s3://ci-logs/live"], IngestOptions(PARSE_OPTIONS, StackNameResolver(pattern="live/{stack}/*"))
        )

        def scan_and_get_record():
            worker.scan_once()
            return archive.read_file_records()["s3://ci-logs/live/eks/a.log"]

        bucket.put_object(Key="live/eks/a.log", Body=load_example_log(2))
        first = scan_and_get_record()
        assert scan_and_get_record() == first
        bucket.put_object(Key="live/eks/a.log", Body=load_example_log(2) + load_example_log(4))
        assert (first.runs, scan_and_get_record().runs) == (1, 2)
