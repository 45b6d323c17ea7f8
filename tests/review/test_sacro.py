import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import time
import zipfile
from urllib.parse import urlencode

import pytest


@pytest.fixture
def viewer_folder(study):
    study.run()
    assert study("review").code == 0
    return study.folder.checking / "sacro"


def test_a_checkers_notes_and_edits_outlive_the_next_review(study, viewer_folder):
    (viewer_folder / "notes.txt").write_text("notes")
    (viewer_folder / "config.json").write_text("edits")
    assert study("review").code == 0
    (moved,) = study.folder.checking.glob("edited/*/sacro/*")
    assert ((viewer_folder / "notes.txt").read_text(), moved.read_text()) == ("notes", "edits")


@pytest.mark.parametrize("edited_name", [None, "review.html", "sacro/results.json"])
def test_only_edited_files_of_a_review_without_a_journal_are_moved(
    study, viewer_folder, edited_name
):
    checking = study.folder.checking
    (checking / ".written").unlink()
    if edited_name:
        (checking / edited_name).write_text("edits")
        os.utime(checking / edited_name, (time.time() + 60,) * 2)
    study.run(deaths=[range(50)])
    assert study("review").code == 0
    moved = [path.read_text() for path in checking.glob("edited/**/*") if path.is_file()]
    assert moved == (["edits"] if edited_name else [])


def test_the_folder_is_a_copy_of_the_pack_in_acros_format(study, viewer_folder):
    (viewer_folder / "results.json").write_text("rewritten by the viewer")
    study("review")
    results = json.loads((viewer_folder / "results.json").read_text())
    assert results["version"] == "1.0.2"
    names = {file["name"] for result in results["results"].values() for file in result["files"]}
    assert names == {path.name for path in study.folder.review.iterdir()}
    for name in names:
        content = (study.folder.review / name).read_bytes()
        assert (viewer_folder / name).read_bytes() == content
        checksum = (viewer_folder / "checksums" / f"{name}.txt").read_text()
        assert checksum == hashlib.sha256(content).hexdigest()


@pytest.fixture
def viewer(tmp_path):
    """The real SACRO Viewer, on loopback. It pins an old Django, so install it on its own."""
    program = os.environ.get("SACRO_VIEWER") or shutil.which("sacroviewer")
    if program is None:
        pytest.skip("Set SACRO_VIEWER to the `sacroviewer` program, or put it on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen([program], env=os.environ | {"PORT": str(port)}, cwd=tmp_path)
    try:
        for _ in range(150):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_the_real_viewer_shows_and_exports_the_pack(study, viewer_folder, viewer, chromium):
    with chromium.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.route(lambda url: not url.startswith(viewer), lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{viewer}/load/?{urlencode({'dirpath': viewer_folder})}")
        outputs = json.loads(page.locator("#outputData").text_content())
        assert [output["files"][0]["checksum_valid"] for output in outputs.values()] == [True] * 4
        page.get_by_text("sizes.csv").first.click()
        page.get_by_role("cell", name="100", exact=True).wait_for()

        token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
        decisions = {name: {"state": name == "sizes.csv", "comment": "Read"} for name in outputs}
        form = {"csrfmiddlewaretoken": token, "comment": "Done", "review": json.dumps(decisions)}
        query = urlencode({"path": viewer_folder / "results.json"})
        assert context.request.post(f"{viewer}/review/?{query}", form=form).ok
        exported = context.request.post(f"{viewer}/review/current/approved-outputs/", form=form)
        archive = zipfile.ZipFile(io.BytesIO(exported.body()))
    assert archive.read("sizes.csv") == (study.folder.review / "sizes.csv").read_bytes()
    # The viewer rewrote its copy, and the pack is none the worse.
    study.approve()
    assert study("release").code == 0
