"""Cross-stack reads in plans and states. The recordings come from estate/record."""

import pytest

from rungraph_schema.keys import KeyKind, hash_cloud_id, hash_key, hash_output, hash_path_suffixes
from tests.ingest.readers.documents.support import (
    REMOTE_STATE,
    SUBNET,
    VPC,
    get_output_reads,
    load_recording,
    make_change,
    make_expression,
    make_plan,
    make_remote_state,
    make_state,
    parse_document,
)

NETWORK = "data.terraform_remote_state.network"
GROUP = "module.service.terraform_data.group"
BY_VALUE = {(GROUP, "vpc_id"), ("output.vpc_id", "vpc_id"), ("terraform_data.nodes", "subnet_ids")}
OUTPUTS = {"vpc_id": VPC, "subnet_id": SUBNET}
NAMED_VPC = make_expression(f"{REMOTE_STATE}.outputs.vpc_id", f"{REMOTE_STATE}.outputs", REMOTE_STATE)


def get_dependencies(run, node):
    return {target for source, target in run.shape.references if source == node}


@pytest.mark.parametrize("file", ["first-plan", "second-plan", "state", "shown"])
def test_outputs_read_through_locals_are_matched_by_value(file):
    run = parse_document(load_recording(f"platform/{file}"))
    by_name = {("terraform_data.cache", "bucket")} if "plan" in file else set()
    assert {read[:2] for read in get_output_reads(run)} == BY_VALUE | by_name | {("terraform_data.alarm", "topic_url")}
    assert all(NETWORK in get_dependencies(run, node) for node, _, _ in get_output_reads(run))
    assert NETWORK not in get_dependencies(run, "terraform_data.registry")
    assert GROUP not in get_dependencies(run, "output.vpc_id")
    assert "output.vpc_id" in run.untraced


def test_named_reads_exclude_other_outputs_only_without_implicit_users():
    first, second = (parse_document(load_recording(f"platform/{file}-plan")) for file in ("first", "second"))
    assert ("terraform_data.alarm", "topic_url", False) in get_output_reads(first)
    assert ("terraform_data.alarm", "topic_url", True) in get_output_reads(second)
    assert NETWORK in get_dependencies(first, "terraform_data.quota") & get_dependencies(second, "terraform_data.quota")


@pytest.mark.parametrize("file", ["first-plan", "second-plan", "state"])
def test_each_instance_module_and_deferred_read_is_a_separate_use(file):
    run = parse_document(load_recording(f"app/{file}"))
    platform = "../platform/terraform.tfstate"
    assert [(use.node, use.hint, sorted(read.output for read in use.reads)) for use in run.uses] == [
        ("data.terraform_remote_state.late", platform, ["vpc_id"]),
        (NETWORK, "../network/terraform.tfstate", ["topic_url"]),
        (NETWORK, "../network/terraform.tfstate.d/green/terraform.tfstate", ["vpc_id"]),
        ("module.platform.data.terraform_remote_state.this", platform, ["api_group", "registry"]),
    ]
    assert all(use.keys == hash_path_suffixes(use.hint)[:1] for use in run.uses)
    assert {named for _, _, named in get_output_reads(run)} == {"plan" in file}


def test_state_outputs_depend_on_the_sources_of_their_values():
    run = parse_document(load_recording("network/state"))
    dependencies_by_output = {
        node[7:]: get_dependencies(run, node) for node in run.shape.nodes if node.startswith("output.")
    }
    assert dependencies_by_output == {
        "vpc_id": {"terraform_data.vpc"},
        "subnet_ids": {"terraform_data.subnet"},
        "topic_url": {"terraform_data.topic"},
        "db_password": {"terraform_data.password"},
        "bucket": set(),
        "size": set(),
    }
    # The gateway also contains the VPC's id, so the output may depend on it.
    assert run.untraced == ["output.bucket", "output.size", "output.topic_url", "output.vpc_id"]


def test_plan_outputs_that_use_locals_are_untraced():
    first, second = (parse_document(load_recording(f"network/{file}-plan")) for file in ("first", "second"))
    assert first.untraced == second.untraced == ["output.size", "output.subnet_ids", "output.topic_url"]
    assert get_dependencies(second, "output.subnet_ids") == {"local.subnet_ids", "terraform_data.subnet"}


def test_producer_keys_match_consumer_keys():
    arn = f"arn:aws:ec2:eu-west-1:123456789012:vpc/{VPC}"
    outputs = {"net": {"ids": [VPC], "name": "prod"}}
    producer = parse_document(
        make_state({"aws_vpc.a": [{"id": VPC, "arn": arn}], "aws_x.b": [{"id": "b", "vpc_id": VPC}]}, outputs)
    )
    assert {(provided.node, provided.key) for provided in producer.provides} == {
        (None, producer.lineage),
        ("aws_vpc.a", hash_cloud_id(VPC)),
        ("aws_vpc.a", hash_cloud_id(arn)),
        ("output.net", hash_output("net", VPC)),
    }
    consumer = {
        REMOTE_STATE: [make_remote_state(outputs, workspace="green")],
        "data.tfe_outputs.net": [{"organization": "acme", "workspace": "net", "values": outputs, "id": "acme-net"}],
        "data.aws_vpc.found": [{"id": VPC, "arn": arn}],
        "data.aws_region.here": [{"id": "eu-west-1"}],
    }
    key = "env:/green/prod/net.tfstate"
    for run in (
        parse_document(make_state(consumer)),
        parse_document(make_plan({node: {} for node in consumer}, prior=consumer)),
    ):
        assert [(use.via, use.node, set(use.keys)) for use in run.uses] == [
            (
                "remote-state",
                REMOTE_STATE,
                {hash_key(KeyKind.LOCATION, f"s3://states/{key}"), hash_path_suffixes(key)[0], hash_output("net", VPC)},
            ),
            (
                "remote-state",
                "data.tfe_outputs.net",
                {hash_key(KeyKind.LOCATION, "cloud://acme/net"), hash_output("net", VPC)},
            ),
            ("lookup", "data.aws_vpc.found", {hash_cloud_id(VPC), hash_cloud_id(arn)}),
        ]


@pytest.mark.parametrize(
    ("outputs", "value", "expected"),
    [
        (OUTPUTS, f"{VPC}/a", ["vpc_id"]),
        ({"a": VPC, "b": VPC}, VPC, []),
        ({"a": VPC, "all": [VPC, SUBNET]}, VPC, ["a"]),
        ({"a": VPC, "all": [VPC, SUBNET]}, SUBNET, ["all"]),
        ({"a": VPC, "path": f"{VPC}/{SUBNET}"}, f"{VPC}/{SUBNET}", ["path"]),
        ({"region": "eu-west-1", "name": "acme-prod-logs"}, ["eu-west-1", "acme-prod-logs"], []),
    ],
)
def test_ambiguous_value_is_not_a_read(outputs, value, expected):
    run = parse_document(
        make_state({REMOTE_STATE: [make_remote_state(outputs)], "aws_x.a": [{"value": value}, REMOTE_STATE]})
    )
    assert sorted(output for _, output, _ in get_output_reads(run)) == expected


def test_value_matches_only_where_the_dependency_is_possible():
    resources = {
        REMOTE_STATE: [make_remote_state(OUTPUTS | {"echo": "sg-0a1b2c3d"})],
        "data.aws_vpc.by_tag": [{"id": VPC}],
        "aws_x.unrelated": [{"vpc_id": VPC}, "data.aws_vpc.by_tag"],
        "aws_x.own": [{"id": "sg-0a1b2c3d"}],
        "aws_x.reader": [{"subnet": SUBNET, "group": "sg-0a1b2c3d"}, REMOTE_STATE, "aws_x.own"],
        "aws_x.transitive": [{"subnet": SUBNET}, REMOTE_STATE, "aws_x.own", "aws_x.reader"],
    }
    run = parse_document(make_state(resources))
    assert get_output_reads(run) == {("aws_x.reader", "subnet_id", False)}
    assert get_dependencies(run, "aws_x.transitive") == {"aws_x.reader"}


def test_default_value_is_not_a_remote_output():
    run = parse_document(
        make_state(
            {
                REMOTE_STATE: [make_remote_state(OUTPUTS, defaults={"vpc_id": VPC})],
                "aws_x.a": [{"v": VPC}, REMOTE_STATE],
            }
        )
    )
    assert not get_output_reads(run)


def test_data_source_depends_on_the_resource_whose_id_it_contains():
    resources = {
        "aws_vpc.a": [{"id": VPC}],
        "data.aws_subnets.in": [{"filter": [{"values": [VPC]}]}],
        "data.aws_vpc.by_tag": [{"id": VPC}],
        "aws_x.b": [{}, "aws_vpc.a", "data.aws_subnets.in"],
        "aws_x.c": [{}, "data.aws_vpc.by_tag"],
    }
    assert parse_document(make_state(resources)).shape.references == [
        ("aws_x.b", "data.aws_subnets.in"),
        ("aws_x.c", "data.aws_vpc.by_tag"),
        ("data.aws_subnets.in", "aws_vpc.a"),
    ]


def parse_create_plan(expressions, after, outputs=OUTPUTS, **extra_fields):
    changes = [make_change("aws_x.a", "create", after=after)]
    return parse_document(
        make_plan(
            {REMOTE_STATE: {}, "aws_x.a": expressions},
            changes,
            {REMOTE_STATE: [make_remote_state(outputs)]},
            **extra_fields,
        )
    )


def test_dynamic_block_is_detected_by_its_values():
    run = parse_create_plan({"vpc_id": NAMED_VPC}, {"vpc_id": VPC, "rule": [{"subnet": SUBNET}]})
    assert get_output_reads(run) == {("aws_x.a", "vpc_id", False), ("aws_x.a", "subnet_id", False)}


def test_literal_computed_or_variable_value_is_not_a_read():
    expressions = {"vpc_id": NAMED_VPC, "fixed": {"constant_value": SUBNET}}
    run = parse_create_plan(expressions, {"vpc_id": VPC, "fixed": SUBNET, "computed": SUBNET})
    assert get_output_reads(run) == {("aws_x.a", "vpc_id", True)}
    variable_run = parse_create_plan(
        {"subnet": make_expression("local.subnet")}, {"subnet": SUBNET}, variables={"s": {"value": SUBNET}}
    )
    assert (get_output_reads(variable_run), get_dependencies(variable_run, "aws_x.a")) == (set(), {"local.subnet"})


def test_name_matches_only_if_its_output_is_accessed():
    arguments = ({"name": make_expression("local.cluster")}, {"name": "eks-prod-1"}, {"cluster": "eks-prod-1"})
    assert not get_output_reads(parse_create_plan(*arguments))
    relevant = [{"resource": REMOTE_STATE, "attribute": ["outputs", "cluster"]}]
    assert get_output_reads(parse_create_plan(*arguments, relevant_attributes=relevant)) == {
        ("aws_x.a", "cluster", False)
    }


def test_reference_to_all_outputs_excludes_none():
    both = make_expression(*NAMED_VPC["references"], f"{REMOTE_STATE}.outputs", REMOTE_STATE)
    assert get_output_reads(parse_create_plan({"v": both}, {})) == {("aws_x.a", "vpc_id", False)}


@pytest.mark.parametrize("unknown", [{"config": True}, {"config": {"path": True}}, {"workspace": True}])
def test_unknown_location_yields_no_keys(unknown):
    deferred = make_change(REMOTE_STATE, "read", after={"backend": "local", "config": {}}, after_unknown=unknown)
    (use,) = parse_document(make_plan({REMOTE_STATE: {}}, [deferred])).uses
    assert (use.node, use.keys, use.hint) == (REMOTE_STATE, [], None)
