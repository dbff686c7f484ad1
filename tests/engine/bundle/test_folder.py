"""A bundle appears whole or not at all, and replaces nothing but a bundle."""

from contextlib import closing

import pytest

from engine.core.errors import UserError
from engine.core.events import Edited
from engine.session.store import Session, read_boards
from tests.engine.bundle.conftest import WINS
from tests.support.bundles import bundle


@pytest.fixture
def out(tmp_path):
    (tmp_path / "here").mkdir()
    return tmp_path / "here/out"


def content(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_preview_lists_the_files_and_writes_none(recorder, out):
    preview = bundle(recorder, out, preview=True)
    assert not list(out.parent.iterdir())
    out.mkdir()
    assert bundle(recorder, out).outcomes == preview.outcomes and set(preview.files) == set(content(out))


@pytest.mark.parametrize("name", ["notes.txt", "env.sh"])
def test_a_folder_that_is_no_bundle_is_left_alone(recorder, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    for path, why in ((out, "is not a bundle"), (out / name, "is a file"), (out / "a/b", "does not exist")):
        with pytest.raises(UserError, match=why):
            bundle(recorder, path)
    assert content(out.parent) == {f"out/{name}": b"mine"}


def test_the_working_folder_is_not_replaced(recorder, out, monkeypatch):
    monkeypatch.chdir(out.parent)
    with pytest.raises(UserError, match="working folder"):
        bundle(recorder, out.parent)


def test_a_failure_leaves_the_old_bundle_and_nothing_else(recorder, out, monkeypatch):
    bundle(recorder, out)
    before = content(out.parent)
    with closing(Session(out / "session.ckw")), pytest.raises(UserError, match="has this session open"):
        bundle(recorder, out)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(recorder, "save_copy", full)
    with pytest.raises(UserError, match="No space left"):
        bundle(recorder, out)
    assert content(out.parent) == before and list(out.parent.iterdir()) == [out]


def test_a_new_bundle_keeps_the_users_files_and_a_different_old_one(recorder, out):
    bundle(recorder, out)
    (out / "notes.txt").write_text("mine")
    bundle(recorder, out)
    assert list(out.parent.iterdir()) == [out]
    before = content(out)
    recorder.record(Edited(WINS, None, True))
    assert "out.bak" in bundle(recorder, out).notes[-1]
    assert set(content(out)) == {"env.sh", "report.html", "session.ckw", "notes.txt"}
    assert content(out.with_name("out.bak")) | {"notes.txt": b"mine"} == before


def test_a_session_that_is_open_in_the_bundle_goes_on_in_the_new_one(recorder, out):
    bundle(recorder, out)
    recorder.use(out / "session.ckw", None)
    assert bundle(recorder, out).outcomes[0].fate == "written"
    recorder.record(Edited(WINS, None, True))
    recorder.commit()
    recorder.close()
    assert read_boards(out / "session.ckw")["bf16"].row(WINS).left_out
