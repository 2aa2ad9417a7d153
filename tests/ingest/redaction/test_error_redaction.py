import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rungraph_ingest.redaction import redact_run
from rungraph_ingest.redaction.errors import redact_error
from rungraph_ingest.redaction.text import Redactor
from rungraph_schema.changes import Failure
from rungraph_schema.keys import hash_cloud_id
from rungraph_schema.observation import Observation
from tests.ingest.readers.text.support import build_modern_log, parse_single_run

# In each, § stands for the secret. The second column must survive.
DELIMITED = [
    ('unexpected new value: .content: was cty.StringVal("§"), but now cty.StringVal("").', 'now cty.StringVal("")'),
    ('was cty.MapVal(map[string]cty.Value{"DB":cty.StringVal("§")}), but now null.', '"DB":cty.StringVal'),
    ('planned value cty.ListVal([]cty.Value{cty.StringVal(\\"§\\")}) does not match', "does not match"),
    ('Received tftypes.String<"§"> for a number', "for a number"),
    ("Value '§' at 'masterUserPassword' failed to satisfy constraint", "'masterUserPassword' failed to satisfy"),
    ("executing CREATE USER app IDENTIFIED BY '§': Error 1396", "Error 1396"),
    ("ALTER USER app IDENTIFIED WITH mysql_native_password AS '§' failed", "failed"),
    ("executing CREATE ROLE app WITH PASSWORD '§': pq: permission denied", "pq: permission denied"),
    ("CREATE LOGIN app WITH PASSWORD = N'§' was refused", "was refused"),
    ('invalid request {"SecretString":"§","Name":"db"}', '"SecretString"'),
    ('invalid request {\\"SecretBinary\\": \\"§\\"} sent', "sent"),
    ('bad definition: [{"name":"DB_PASSWORD","value":"§"}]', "DB_PASSWORD"),
    ('bad definition: [{"value": "§", "name": "API_KEY"}]', "API_KEY"),
    ("bad request {'user': 'app', 'pass': '§'}", "bad request"),
    ('bad request {:auth_token=>"§"}', "bad request"),
    ('&api.Login{User:"app", Pw:"§"} rejected', "rejected"),
    ('diffs did not match: password: "" => "§"', "diffs did not match"),
    ('"§" is not a valid password', "is not a valid password"),
    ('The password is too weak. Got "§". Try another.', "Try another."),
    ("Attribute admin_password must match the pattern, got: `§`", "must match the pattern"),
    ("invalid client secret \u201c§\u201d for this tenant", "for this tenant"),
    ('<add key="StorageKey" value="§"/> is malformed', "is malformed"),
    ("response <Password>§</Password> refused", "refused"),
    ("<Name>db_password</Name><Value><![CDATA[§]]></Value> refused", "refused"),
    ("bad request: map[name:app password:§]", "name:app"),
    ("request {Username:app Password:§ Role:admin} rejected", "rejected"),
    ("connecting to Server=db.internal;Uid=sa;Pwd=§;Port=1433", "db.internal"),
    ("expected length of master_password to be in the range (30 - 41), got §", "range (30 - 41)"),
    ("env:\n- name: DB_PASSWORD\n  value: §\n", "DB_PASSWORD"),
]
ONE_WORD = [
    ("could not connect: admin:§@tcp(db.internal:3306)/app", "db.internal:3306"),
    ("could not connect to scott/§@db.internal:1521", "db.internal"),
    ("dial redis://:§@cache.internal:6379 failed", "cache.internal"),
    ("bad env SECRET_KEY_BASE=§", "SECRET_KEY_BASE"),
    ("bad env DB_PASS=§ is not allowed", "is not allowed"),
    ("bad env PGPASS=§", "bad env"),
    ("bad env STRIPE_KEY=§", "STRIPE_KEY"),
    ("host=db.internal user=app pwd=§ sslmode=require", "db.internal"),
    ("Endpoint=sb://bus.internal/;SharedAccessKey=§", "bus.internal"),
    ("invalid password § for user app", "for user app"),
    ("the passphrase is §", "the passphrase is"),
    ("unable to set the password to §", "unable to set"),
    ("invalid token (§) was given", "was given"),
    ("invalid API key: §", "invalid API key"),
    ("wrong password for user app: §", "wrong password for user app"),
    ("running curl -u admin:§ failed", "failed"),
    ("running mysql -h db -p§ failed", "failed"),
    ("CREATE USER app IDENTIFIED BY § failed", "failed"),
    ("login failed for admin:§", "login failed for admin"),
    ("AUTH § failed", "failed"),
]
WORDS = ["Kx9vQz27LmWp", "zebrafish", "Zq!7#k$Vw%x", "90817263", "SuperSecretZebra"]
PHRASES = ["zebra horse staple", "Zq,7(k)Vw=x"]


def redact_message(text):
    return redact_error(text, Redactor())


@pytest.mark.parametrize(
    ("template", "readable", "secret"),
    [(*row, secret) for row in DELIMITED for secret in WORDS + PHRASES]
    + [(*row, secret) for row in ONE_WORD for secret in WORDS],
)
def test_secret_is_removed_and_context_is_kept(template, readable, secret):
    redacted = redact_message(template.replace("§", secret))
    assert not any(piece in redacted for piece in (secret[:4], secret[-4:], "horse") if piece not in template)
    assert readable in redacted
    assert redact_message(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        'An argument named "password" is not expected here.',
        'The argument "api_key" is required, but no definition was found.',
        "AuthFailure: AWS was not able to validate the provided access credentials",
        "api error: The security token included in the request is expired",
        "The parameter MasterUserPassword is not a valid password because it is shorter than 8 characters.",
        "AccessDeniedException: not authorized to perform: secretsmanager:GetSecretValue because no policy allows it",
        'Post "https://vault.internal:8200/v1/auth/token/create": dial tcp 10.0.0.7:8200: connection refused',
        "The password was rejected. The CIDR '10.99.0.0/24' is invalid.",
        "The client 'ci' does not have authorization to perform action 'Microsoft.Network/virtualNetworks/write'",
        "Cycle: random_password.db, module.app.aws_secretsmanager_secret.db, aws_db_instance.main",
        "pulling ghcr.io/acme/app:1.2@sha256:0a1b failed for user:ci@example.com in backup-20270104",
        "using actions/checkout@v4 with serviceAccount:ci@acme.iam.gserviceaccount.com",
        "Invalid master password, StatusCode: 400, RequestID: 4f1c2a9e-77aa-4c1b-9d20-0123456789ab",
    ],
)
def test_error_without_values_is_unchanged(text):
    assert redact_message(text) == text


@pytest.mark.parametrize(
    ("cloud_id", "kind"),
    [
        ("vpc-0123456789abcdef0", "vpc"),
        ("arn:aws:iam::111122223333:role/deploy", "arn:aws:iam"),
        ("/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/prod", "azure"),
        ("projects/acme/global/networks/main", "google"),
    ],
)
def test_cloud_id_is_replaced_by_hash(cloud_id, kind):
    placeholder = f"[{kind} {hash_cloud_id(cloud_id)[:15]}]"
    assert (
        redact_message(f"deleting ({cloud_id}): '{cloud_id}' is in use.")
        == f"deleting ({placeholder}): '{placeholder}' is in use."
    )


PIECES = [template.replace("§", WORDS[0]) for template, _ in DELIMITED + ONE_WORD]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, *"\"'\\[]<>=:\n ", ". ", "token", "[redacted]", "sg-0a1b2c3d", "x " * 480])))
def test_error_redaction_is_idempotent(pieces):
    redacted = redact_message(" ".join(pieces))
    assert redact_message(redacted) == redacted
    assert len(redacted) <= 2000


def test_exposures_list_lines_with_redacted_values():
    text = """
        [ERROR] vertex "a.b" error: bad request: map[password:zebrafish]
        [ERROR] vertex "a.c" error: subnet-0a1b2c3d is in use
        [ERROR] vertex "a.d" error: Error running command 'false': exit status 1
    """
    run = parse_single_run(build_modern_log(text))
    assert [(exposure.kind, exposure.lines) for exposure in run.exposures] == [
        ("value in an error", [run.failures[0].line])
    ]
    assert redact_run(run) == run


def test_error_stored_by_earlier_release_is_redacted_again():
    failure = Failure(message="DB_PASSWORD=[redacted] and DB_PASS=zebrafish", line=7)
    redacted = redact_run(Observation(id="0" * 16, fingerprints=["0000"], failures=[failure]))
    assert redacted.failures[0].message == "DB_PASSWORD=[redacted] and DB_PASS=[redacted]"
    assert redacted.exposures[0].lines == [7]
