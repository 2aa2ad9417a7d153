import pytest

from rungraph_ingest.readers.locations import format_backend_location, format_backend_path, format_http_location

S3 = {"bucket": "b", "key": "app/t.tfstate", "secret_key": "hunter2"}
AZURE = {"storage_account_name": "acct", "container_name": "c", "key": "t.tfstate", "sas_token": "hunter2"}


@pytest.mark.parametrize(
    ("backend", "config", "workspace", "location"),
    [
        ("s3", S3, None, "s3://b/app/t.tfstate"),
        ("s3", S3, "default", "s3://b/app/t.tfstate"),
        ("s3", S3, "green", "s3://b/env:/green/app/t.tfstate"),
        ("s3", S3 | {"workspace_key_prefix": None}, "green", "s3://b/env:/green/app/t.tfstate"),
        ("s3", S3 | {"workspace_key_prefix": "ws"}, "green", "s3://b/ws/green/app/t.tfstate"),
        ("s3", S3 | {"workspace_key_prefix": ""}, "green", "s3://b/green/app/t.tfstate"),
        ("s3", {"bucket": "b"}, None, None),
        ("gcs", {"bucket": "b", "prefix": "net/"}, None, "gs://b/net/default.tfstate"),
        ("gcs", {"bucket": "b"}, "green", "gs://b/green.tfstate"),
        ("azurerm", AZURE, None, "azurerm://acct/c/t.tfstate"),
        ("azurerm", AZURE, "green", "azurerm://acct/c/t.tfstateenv:green"),
        ("consul", {"path": "tf/net", "access_token": "hunter2"}, "green", "consul://tf/net-env:green"),
        ("pg", {"conn_str": "postgres://u:hun/ter@db/tf?sslmode=off"}, None, "pg://tf/terraform_remote_state/default"),
        ("pg", {"conn_str": "dbname=tf password='a dbname=x'", "schema_name": "s"}, "green", "pg://tf/s/green"),
        ("pg", {"conn_str": "postgres://u:hun/ter@db"}, None, None),
        ("http", {"address": "https://h/s/net", "password": "hunter2"}, None, "https://h/s/net"),
        ("remote", {"organization": "Acme", "workspaces": {"name": "net"}}, None, "cloud://acme/net"),
        ("remote", {"organization": "acme", "workspaces": [{"prefix": "net-"}]}, "green", "cloud://acme/net-green"),
        ("cloud", {"organization": "acme", "workspaces": {"tags": ["net"]}}, "green", "cloud://acme/green"),
        ("local", {"path": "../net/terraform.tfstate"}, None, None),
        ("etcd", {"path": "x"}, None, None),
    ],
)
def test_backend_location_is_formatted_from_its_settings(backend, config, workspace, location):
    assert format_backend_location(backend, config, workspace) == location


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("https://bob:hunter2@Host:443/a%20b/?token=hunter2#x", "https://host/a b"),
        ("http://bob:hun/t@er2@host:8080/a", "http://host:8080/a"),
        ("http://hunter2@[::1]:8080/a", "http://[::1]:8080/a"),
        ("http://host:8080/a@b", "http://host:8080/a@b"),
        ("http://host:port/a", None),
        ("", None),
    ],
)
def test_http_location_omits_credentials_and_query(url, location):
    assert format_http_location(url) == location


def test_local_workspace_has_its_own_directory():
    assert format_backend_path("local", {"path": "a.tfstate"}) == "a.tfstate"
    assert format_backend_path("local", {"workspace_dir": "../net/ws"}, "green") == "../net/ws/green/terraform.tfstate"
