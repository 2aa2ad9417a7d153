import pytest

from rungraph_ingest.api import store_runs
from rungraph_ingest.pipeline.assignment import RunLocation
from rungraph_ingest.pipeline.stack_names import StackNameResolver, build_ungrouped_name
from rungraph_schema.errors import InvalidInput
from rungraph_schema.stacks import is_valid_stack_name
from tests.ingest.samples import RecordingSink, make_observation


@pytest.mark.parametrize(
    ("pattern", "path", "stack"),
    [
        ("logs/{stack}/*", "/srv/logs/eks/1.log", "eks"),
        ("./logs/{stack}/*", "s3://ci/logs/eks/1.log", "eks"),
        ("logs/{stack}/*", r"C:\ci\logs\eks\1.log", "eks"),
        ("logs/{stack}/**", "/logs/eks/2024/05/1.log", "eks"),
        ("logs/{stack}/**/*.log", "/logs/eks/1.log", "eks"),
        ("{stack}/{stack}/*.log", "/logs/prod/eks/1.log", "prod/eks"),
        ("{stack}-*.log", "/logs/eks-prod-17.log", "eks-prod"),
        ("{stack}-????-??-??.log", "/logs/eks-prod-2024-05-01.log", "eks-prod"),
        ("(ci)/{stack}.log", "/(ci)/eks.log", "eks"),
    ],
)
def test_pattern_matches_the_end_of_the_path(pattern, path, stack):
    assert StackNameResolver(pattern=pattern).resolve_name(path) == stack


@pytest.mark.parametrize("parent", ["/srv", "/estate/checkout", "/srv/estate/estate", "s3://estate/a"])
@pytest.mark.parametrize(
    ("pattern", "given", "path", "stack"),
    [
        ("estate/{stack}/**", "estate", "estate/app/1/apply.log", "app"),
        ("estate/{stack}/**", "estate", "estate/app/estate/1/apply.log", "app"),
        ("estate/{stack}/**", "estate/app/1", "estate/app/1/apply.log", "app"),
        ("estate/{stack}/**", None, "estate/app/1/apply.log", "app"),
        ("estate/{stack**}.tfstate", "estate", "estate/prod/app.tfstate", "prod/app"),
        ("estate/{stack**}.tfstate", None, "estate/prod/app.tfstate", "prod/app"),
        ("{stack}/**", "estate", "estate/app/1/apply.log", "app"),
        ("{stack**}.tfstate", "prod", "prod/eu/app.tfstate", "prod/eu/app"),
    ],
)
def test_parent_directories_do_not_change_the_stack_name(parent, pattern, given, path, stack):
    assert (
        StackNameResolver(pattern=pattern).resolve_name(f"{parent}/{path}", directory=given and f"{parent}/{given}")
        == stack
    )


def test_leading_multilevel_field_does_not_merge_explicit_files():
    names = {
        StackNameResolver(pattern="{stack**}.tfstate").resolve_name(f"/srv/{name}/app.tfstate")
        for name in ("prod", "dev")
    }
    assert names == {"/srv/prod/app", "/srv/dev/app"}


@pytest.mark.parametrize("path", ["/logs/1.log", "/logs/eks/2024/1.log", "/catalogs/eks/1.log"])
def test_non_matching_path_raises(path):
    with pytest.raises(InvalidInput, match="does not match"):
        StackNameResolver(pattern="logs/{stack}/*").resolve_name(path)


@pytest.mark.parametrize(
    ("stack", "pattern"),
    [("a", "{stack}"), ("", None), ("a\n", None), ("a" * 201, None), (None, "*"), (None, "{env}/{stack}")],
)
def test_invalid_names_and_patterns_are_rejected(stack, pattern):
    with pytest.raises(InvalidInput):
        StackNameResolver(stack, pattern)


@pytest.mark.parametrize(
    ("runs", "stacks"),
    [
        ([{"workspace": "prod", "directory": "infra"}] * 2, ["app", "app"]),
        ([{"unit": "network"}, {"unit": "./db"}, {"unit": "."}], ["app/network", "app/db", "app"]),
        ([{"workspace": "dev"}, {"workspace": "prod"}, {"command": "init"}], ["app@dev", "app@prod", "app"]),
        ([{"workspace": "prod"}, {}], ["app", "app"]),
        ([{"directory": "a"}, {"directory": "b"}, {}], ["app/a", "app/b", "app"]),
        ([{"directory": "./a/"}, {"directory": "a"}], ["app", "app"]),
        ([{"command": "version"}, {"directory": "a"}], ["app", "app"]),
        (
            [{"directory": "a", "workspace": "x"}, {"directory": "b", "workspace": "y"}],
            ["app/a@x", "app/b@y"],
        ),
        ([{"unit": "a", "workspace": "x"}, {"unit": "b", "workspace": "y"}], ["app/a", "app/b"]),
        ([{"workspace": "dev"}, {"workspace": "prod", "source": "b.log"}], ["app", "app"]),
    ],
)
def test_distinct_locations_in_one_log_are_separate_stacks(runs, stacks):
    results = store_runs(RecordingSink(), [make_observation(n, **fields) for n, fields in enumerate(runs)], "app", {})
    assert [result.stack for result in results] == stacks


def test_derived_names_are_valid_and_distinct():
    names = {
        RunLocation.from_observation(make_observation(1, unit=unit)).build_stack_name("app")
        for unit in ("x" * 300 + "a", "x" * 300 + "b", "\1", "\2")
    }
    assert len(set(filter(is_valid_stack_name, names))) == 4


def test_compressed_copy_has_the_same_ungrouped_name():
    assert build_ungrouped_name("old/apply.log.gz", "0123456789abcdef") == "apply.log-01234567"


def test_labels_are_added_and_redacted():
    sink = RecordingSink()
    labels = {"team": "net", "repo": "https://ci:hunter2pass@example.com/x.git"}
    store_runs(sink, [make_observation(1, labels={"team": "old", "job": "7"})], "app", labels)
    (run,) = sink.runs
    assert (run.labels["team"], run.labels["job"]) == ("net", "7")
    assert "hunter2pass" not in run.labels["repo"]


def test_invalid_label_stores_nothing():
    sink = RecordingSink()
    with pytest.raises(InvalidInput, match="labels"):
        store_runs(sink, [make_observation(1)], "app", {"two words": "x"})
    assert sink.runs == []
