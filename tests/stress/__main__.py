"""Fuzz both APIs and exceed each default limit under a memory limit. Requires Linux; too slow for `make test`."""

import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from http.client import HTTPConnection
from pathlib import Path

import httpx

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.runs import RunsQuery
from tests.examples import ingest_examples
from tests.neo4j_server import Neo4jServer
from tests.support.builders import REPOSITORY_ROOT, make_run
from tests.support.processes import run_server

MEMORY_LIMIT_BYTES = 1 << 30
NESTED_QUERY = '{ dependents(address: "r.hub", first: 1000) { nodes { runs(first: 1000) { nodes { %s } } } } }'
ADDRESSES = ["aws_vpc.eks", "aws_subnet.db", "module.iam", "provider.aws", "local.vpc_id"]
CHECKS = {
    "openapi.json": "not_a_server_error,content_type_conformance,response_schema_conformance",
    "graphql": "check_only_client_errors",
}


def fuzz_apis(url, store, directory):
    """Run schemathesis against `url`. Stored addresses and run ids are mixed in so that requests pass validation."""
    with open_archive(store) as archive:
        ids = [run.id for run in archive.execute_query(RunsQuery()).nodes]
    names = dict.fromkeys(["address", "other", "dependent", "dependency"], ADDRESSES)
    names |= dict.fromkeys(["run", "base", "id"], ids)
    settings = [f"[dictionaries.{name}]\nvalues = {json.dumps(values)}" for name, values in names.items()]
    settings += ["[parameters]", *(f'"query.{n}" = {{ dictionary = "{n}", probability = 0.8 }}' for n in names)]
    (directory / "schemathesis.toml").write_text("\n".join(settings))
    hooks = {
        "SCHEMATHESIS_HOOKS": "tests.stress.hooks",
        "STRESS_NAMES": json.dumps(names),
        "PYTHONPATH": str(REPOSITORY_ROOT),
    }
    has_passed = True
    for path, checks in CHECKS.items():
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/{path}", "--checks", checks]
        command += ["--seed", "1", "--max-examples", "20", "--phases", "coverage,fuzzing"]
        process = subprocess.run(command, cwd=directory, env=os.environ | hooks, capture_output=True, text=True)
        (directory / f"{path}.txt").write_text(process.stdout + process.stderr)
        counts = [line.strip() for line in process.stdout.splitlines() if "generated," in line]
        print(f"  schemathesis, /{path}: exit {process.returncode},", *counts, flush=True)
        has_passed &= process.returncode == 0
    return has_passed


def make_gzip_bomb():
    compressor = zlib.compressobj(9, wbits=31)
    block = compressor.compress(b"2026-01-01T00:00:00.000Z [TRACE] padding\n" * 500_000) + compressor.flush()
    return block * 1000  # 20 GB, as gzip members.


def generate_oversized_requests():
    def make_graphql_request(text):
        return "/graphql", {"json": {"query": text}}

    yield "depth", make_graphql_request("{ runs { nodes {" + " explain { run {" * 9 + " id " + "}}" * 9 + "}}}")
    yield "aliases", make_graphql_request("{" + " ".join(f"a{n}: runs {{ totalCount }}" for n in range(300)) + "}")
    yield "query length", make_graphql_request("{" + " __typename" * 1_000_000 + "}")
    yield "result, 1,000 x 100 rows", make_graphql_request(NESTED_QUERY % "id")
    yield (
        "result, 1,000 x 100 x 1,000 rows",
        make_graphql_request(NESTED_QUERY % "resources(first: 1000) { nodes { address } }"),
    )
    yield (
        "result, 100 x 1,000 rows",
        make_graphql_request("{ runs { nodes { resources(first: 1000) { nodes { address } } } } }"),
    )
    yield "request size", ("/v1/runs?stack=x", {"content": iter([b" " * (1 << 20)] * 40)})
    yield "compressed file", ("/v1/logs?stack=x", {"content": make_gzip_bomb()})
    yield "nested compression", ("/v1/logs?stack=x", {"content": gzip.compress(make_gzip_bomb())})
    yield (
        "line length",
        (
            "/v1/logs?stack=x",
            {"content": iter([b"2026/01/01 00:00:00 [INFO] Terraform version: 0.12.0\n", *[b"x" * (1 << 20)] * 40])},
        ),
    )


def check_limits(url, store):
    shape = make_run(0, " ".join(f"r.n{n}>r.hub" for n in range(1000))).shape
    with open_archive(store) as archive:
        for number in range(100):
            archive.add(make_run(10_000 + number, shape), "wide")
    has_passed = True
    with httpx.Client(base_url=url, timeout=120) as http:
        for name, (path, request) in generate_oversized_requests():
            start = time.perf_counter()
            response = http.post(path, **request).json()
            seconds = time.perf_counter() - start
            error = response.get("errors", [{"extensions": response, "message": response.get("detail")}])[0]
            print(f"  {name}: {seconds:.2f} s, {error['message']}")
            has_passed &= error["extensions"].get("code") == "LIMIT_EXCEEDED" and http.get("/v1/runs").is_success
    return has_passed and is_declared_size_rejected(url)


def is_declared_size_rejected(url):
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/v1/logs?stack=x", headers={"content-length": str(5 << 30)})
    response = json.load(connection.getresponse())
    print(f"  upload size: {response['detail']}")
    return response["code"] == "LIMIT_EXCEEDED"


def check_store(store, directory):
    print(store.partition(":")[0] if "://" in store else "sqlite")
    ingest_examples(store)
    # The server, and the parsers that it starts, inherit the memory limit.
    original_limit = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, original_limit[1]))
    with (directory / "server.log").open("w") as log, run_server(store, log) as url:
        resource.setrlimit(resource.RLIMIT_DATA, original_limit)
        results = [fuzz_apis(url, store, directory), check_limits(url, store)]
    error_count = (directory / "server.log").read_text().count('"level": "error"')
    print(f"  errors in the server's log: {error_count}")
    return all(results) and not error_count


def main():
    directory = Path(tempfile.mkdtemp(prefix="rungraph-stress-"))
    for name in ("sqlite", "neo4j"):
        (directory / name).mkdir()
    results = [check_store(str(directory / "archive.db"), directory / "sqlite")]
    server = Neo4jServer(directory / "server").start()
    os.environ.update(server.environment)
    try:
        results.append(check_store(server.url, directory / "neo4j"))
    finally:
        server.kill()
    print(f"{sum(results)} passed, {results.count(False)} failed; the reports are in {directory}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
