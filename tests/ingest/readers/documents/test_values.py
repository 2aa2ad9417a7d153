import pytest

from rungraph_ingest.readers.documents.common.values import ValueMatcher, is_distinctive_name, is_generated

TOPIC = "arn:aws:sns:eu-west-1:123456789012:alerts"


@pytest.mark.parametrize(
    "value",
    [
        TOPIC,
        "vpc-0a1b2c3d",
        "8c1f3a52-7d0e-4b9a-a6c4-2e5f90d1b7e3",
        "5577006791947779410",
        "123456789012.dkr.ecr.eu-west-1.amazonaws.com/app",
        "db.c9akciq32xyz.eu-west-1.rds.amazonaws.com",
        "projects/acme/global/networks/main",
    ],
)
def test_generated_values_are_recognized(value):
    assert is_generated(value)


@pytest.mark.parametrize(
    "value",
    [
        "production",
        "eu-west-1",
        "europe-west4-a",
        "10.0.0.0/16",
        "123456789012",
        "m5.2xlarge",
        "ec2.amazonaws.com",
        "arn:aws:iam::aws:policy/ReadOnlyAccess",
        "2026-03-01T12:00:00Z",
        "00000000-0000-0000-0000-000000000000",
    ],
)
def test_common_values_are_neither_generated_nor_distinctive(value):
    assert not is_generated(value)
    assert not is_distinctive_name(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{TOPIC}:*", [TOPIC]),
        (f'["{TOPIC}","vpc-0a1b2c3d"]', [TOPIC, "vpc-0a1b2c3d"]),
        (f"{TOPIC}-app", []),
        (f"{TOPIC}/urgent", [f"{TOPIC}/urgent"]),
        (f"{TOPIC}/urgently", [TOPIC]),
        ("zürich vpc-0a1b2c3d-logs", ["vpc-0a1b2c3d"]),
        ("vpc-0a1b2c3d4e5f60718", []),
    ],
)
def test_value_matches_only_at_token_boundaries(text, expected):
    assert list(ValueMatcher([TOPIC, f"{TOPIC}/urgent", "vpc-0a1b2c3d"]).find_values([text])) == expected
