"""Export and restore."""

import pytest

from rungraph_archive.archive import open_archive
from rungraph_schema.errors import Conflict, InvalidInput
from tests.support.builders import add_runs, make_run


def test_export_is_restored_into_another_store(archive, tmp_path):
    with open_archive(str(tmp_path / "source.db")) as source:
        *_, deleted = add_runs(
            source, make_run(2, "r.a>r.b", ["r.c"]), make_run(1, "r.a>provider.r"), make_run(3), make_run(4)
        )
        source.add(make_run(5, "r.a"), "5.log-x", grouped=False)
        source.delete_runs([deleted.id])
        source.rename_stack("prod", "live")
        lines = list(source.export())
    with pytest.raises(InvalidInput, match="cut short"):
        archive.restore(lines[:-3])
    assert archive.restore(lines).total() == 4
    assert list(archive.export()) == lines
    assert archive.add(deleted, "prod", unattended=True).verdict == "deleted"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "not a file from"),
        ([b"2026/01/01 [INFO] Terraform version"], "not a file from"),
        ([b'{"rungraphExport": 3}'], "upgrade rungraph"),
        ([b'{"rungraphExport": 1}', b'{"run": {}, "digest": ""}'], "line 2 .* damaged"),
        ([b'{"rungraphExport": 1}', b'{"end": 3}'], "should have 3"),
    ],
)
def test_invalid_export_is_rejected_with_cause(archive, lines, cause):
    with pytest.raises(InvalidInput, match=cause):
        archive.restore(lines)


def test_export_fails_if_run_changes_stack_concurrently(archive):
    add_runs(archive, make_run(1), stack="a")
    archive.add(make_run(2), "z.log", grouped=False)
    lines = archive.export()
    assert b'"stack":"a"' in [next(lines) for _ in range(3)][1]
    archive.add(make_run(2), "a")
    with pytest.raises(Conflict, match="export again"):
        list(lines)
