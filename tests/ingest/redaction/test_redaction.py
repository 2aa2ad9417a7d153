import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rungraph_ingest.redaction import redact_run, redact_text
from rungraph_ingest.redaction.arguments import redact_arguments
from rungraph_schema.changes import Change, Crash, Drift, Failure
from rungraph_schema.enums import LinkMechanism
from rungraph_schema.observation import ExternalRead, Observation, OutputRead, ProvidedKey
from tests.ingest.readers.text.support import build_modern_log, parse_single_run

FAKE = "CANARY0123456789abcdef"
LEAKS = [
    f"dial postgres://app:{FAKE}@db/app",
    f"dial postgres://app:x/{FAKE}@db/app",
    f"clone https://{FAKE}@example.com/a.git",
    f"Authorization: Bearer {FAKE}",
    f"authorization: Basic {FAKE}==",
    f'{{"Authorization": "token {FAKE}"}}',
    f"map[Authorization:[Basic {FAKE}]]",
    f"Authorization: AWS4-HMAC-SHA256 Credential={FAKE}/x, SignedHeaders=host, Signature={FAKE}",
    f"X-Amz-Security-Token: {FAKE}",
    f"https://blob/x?sig={FAKE}&se=1",
    f"AWS_SECRET_ACCESS_KEY={FAKE} exported",
    f'password = "two {FAKE}"',
    f'{{\\"clientSecret\\":\\"{FAKE}\\"}}',
    f"api_key: {FAKE}",
    f"login --password {FAKE}",
    "key AKIA" + "CANARY0123456789 is invalid",
    *(f"{start}{FAKE}" for start in ("ghp_", "glpat-", "xoxb-", "AIza", "hvs.", "eyJ", "abcdefghijklmn.atlasv1.")),
    f"-----BEGIN RSA PRIVATE KEY-----\n{FAKE}\n-----END RSA PRIVATE KEY-----",
    f"Error running command 'mysql -p{FAKE}': exit status 1. Output: {FAKE}",
    "x " * 995 + f"password={FAKE}",
]


@pytest.mark.parametrize("text", LEAKS)
def test_known_credential_patterns_are_removed(text):
    redacted = redact_text(text)
    assert "CANA" not in redacted
    assert redact_text(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "var.secret_key is not set",
        "password = var.db_password",
        "random_password.db failed: https://example.com:8443/a@b",
        "password = (sensitive value)",
        "AuthorizationFailed: the client has no authorization to act",
    ],
)
def test_names_and_prose_are_kept(text):
    assert redact_text(text) == text


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*LEAKS, '"', "\\", "[", ": ", "=", "\n", "\x00", "token", "[redacted]"])))
def test_text_redaction_is_idempotent(pieces):
    redacted = redact_text("".join(pieces))
    assert redact_text(redacted) == redacted
    assert len(redacted) <= 2000


@pytest.mark.parametrize(
    ("given", "kept", "value"),
    [
        (["-var", "a=b c"], ["-var", "a=[redacted]"], "b c"),
        (["--var=a=x=y"], ["--var=a=[redacted]"], "x=y"),
        (["-var a=b"], ["-var a=[redacted]"], "b"),
        (["-backend-config", "secret_key=k"], ["-backend-config", "secret_key=[redacted]"], "k"),
        (['-var=m={a="x y", b=[z]}'], ["-var=m=[redacted]"], "x y"),
        (["-var-file=a.tfvars", "-access-token=t"], ["-var-file=a.tfvars", "-access-token=[redacted]"], "t"),
    ],
)
def test_arguments_keep_their_names(given, kept, value):
    arguments = redact_arguments(given)
    assert arguments.redacted == redact_arguments(kept).redacted == kept
    assert value in arguments.values


def test_argument_values_are_removed_from_errors_and_only_secrets_from_keys():
    text = """
        [DEBUG] a.b["open sesame"]: applying the planned Create change
        [DEBUG] a.b["k7"]: applying the planned Create change
        [ERROR] vertex "a.b[\\"open sesame\\"]" error: 7 tries
        Error: 7 tries
        with a.b["open sesame"],

        refused open
        sesame and open%20sesame
    """
    run = parse_single_run(
        build_modern_log(text, arguments='"apply", "-var", "db_pass=open sesame", "-var=b=k7", "-var=tries=7"')
    )
    assert {change.address for change in run.changes} == {'a.b["[redacted 1]"]', 'a.b["k7"]'}
    [failure] = run.failures
    assert failure.message == "7 tries: refused [redacted] and [redacted]"
    assert failure.address in {change.address for change in run.changes}
    assert redact_run(run) == run


def test_parsed_observation_is_redacted_in_every_field():
    url, keyed = f"https://ci:{FAKE}@example.com", 'a.b["CANARYplain"]'
    run = Observation(
        id="0" * 16,
        fingerprints=["0000"],
        arguments=["apply", "-var", "token=CANARYplain", '-target=a.b["CANARYplain"]', url],
        labels={"url": url, "deploy_token": "CANARYlabel", "branch": "main"},
        changes=[
            Change(address=keyed, action="move", moved_from=f'a.b["{url}"]'),
            Change(address="a.c", action="replace", attributes=[url], forced_by=[url, "password"], reason=url),
        ],
        drift=[Drift(address=keyed, action="update", attributes=[url])],
        uses=[
            ExternalRead(
                via=next(iter(LinkMechanism)), node=keyed, hint=url, reads=[OutputRead(node=keyed, output=url)]
            )
        ],
        provides=[ProvidedKey(key="id:" + "0" * 24, node=keyed)],
        instances={keyed: 1},
        **dict.fromkeys(("walked", "untraced", "skipped"), (keyed,)),
        failures=[Failure(address=f'a.b["{url}"]', message="bad CANARYplain")],
        crash=Crash(message="CANARYplain", function=url, location=url, plugin=url, version=url),
        **dict.fromkeys(("source", "unit", "workspace", "directory", "graph_reason", "command", "version"), url),
    )
    redacted = redact_run(run)
    assert "CANARY" not in redacted.model_dump_json()
    assert redacted.labels["branch"] == "main"
    assert redacted.changes[1].forced_by[1] == "password"
    assert redact_run(redacted) == redacted


@pytest.mark.parametrize(
    ("argument", "key", "stays"),
    [
        ("env=prod", "prod", True),
        ('secret_names=["stripe"]', "stripe", True),
        ('passwords={alice="hunter22"}', "alice", True),
        ('passwords={alice="hunter22"}', "hunter22", False),
        ('db={name="orders", pwd="hunter22"}', "orders", True),
        ('db={name="orders", pwd="hunter22"}', "app-hunter22", False),
        (f"env=ghp_{FAKE}", f"ghp_{FAKE}", False),
    ],
)
def test_instance_key_is_kept_unless_it_is_credential(argument, key, stays):
    change = Change(address=f'a.b["{key}"]', action="create")
    run = Observation(id="0" * 16, fingerprints=["0000"], arguments=["apply", "-var", argument], changes=[change])
    assert redact_run(run).changes[0].address == (change.address if stays else 'a.b["[redacted 1]"]')
