"""A withdrawal waits for neither embedding nor calibration."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fastapi.testclient import TestClient
from support import SICK_LEAVE, replace_in_file, wait_until

from citewell import Citewell
from citewell.index.store import SnapshotStore
from citewell.interfaces.web.api import create_app
from citewell.publish.calibrator import Calibrator
from citewell.retrieval.chunking import SegmentBuilder

SICK_QUESTION, LEAVE_QUESTION = SICK_LEAVE["questions"][0], "연차는 며칠인가요?"
ANNUAL_LEAVE = {
    "id": "leave",
    "questions": [LEAVE_QUESTION],
    "answer": "15일입니다.",
    "sources": [{"document": "규칙.md", "provision": "제1조"}],
}


def test_a_retirement_an_edit_and_a_revocation_take_effect_while_calibration_is_blocked(
    citewell, documents_directory, block_method
):
    citewell.bank.add([SICK_LEAVE, ANNUAL_LEAVE])
    headers = {"Authorization": f"Bearer {citewell.keys.add('kiosk')}"}
    client = TestClient(create_app(citewell), base_url="http://127.0.0.1", headers=headers)
    with citewell.run_service(), block_method(Calibrator, "calibrate") as calibrating:
        citewell.golden.judge("주차비 나와요?", None)
        assert calibrating.wait(60)
        assert [citewell.ask(question).entry for question in (SICK_QUESTION, LEAVE_QUESTION)] == ["sick", "leave"]

        citewell.bank.retire("leave")
        assert citewell.ask(LEAVE_QUESTION).entry is None

        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        citewell.sync()
        wait_until(lambda: "45일" in citewell.ask(SICK_QUESTION).answer)
        assert citewell.ask(SICK_QUESTION).entry is None

        assert client.get("/api/me").status_code == 200
        citewell.keys.revoke("kiosk")
        assert client.get("/api/me").status_code == 401
        assert citewell.publisher.needs_calibration()


def test_only_the_revised_provision_is_withdrawn_while_embedding_is_blocked(
    citewell, documents_directory, block_method
):
    citewell.bank.add([SICK_LEAVE, ANNUAL_LEAVE])
    with citewell.watch(), block_method(SegmentBuilder, "build_segments") as embedding:
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        assert embedding.wait(60)
        reply = citewell.ask(SICK_QUESTION)
        assert "60일" not in repr(reply)
        assert "방금 바뀐 문서" in reply.notice
        assert "제2조" not in [source.provision for source in citewell.search("제2조 병가", 20)]
        assert citewell.ask(LEAVE_QUESTION).entry == "leave"


def test_an_edited_entry_and_a_label_are_served_before_calibration(citewell, block_method):
    citewell.bank.add([SICK_LEAVE])
    with citewell.run_service(), block_method(Calibrator, "calibrate"):
        citewell.bank.add([SICK_LEAVE | {"answer": "60일입니다."}, ANNUAL_LEAVE])
        assert [citewell.ask(question).answer for question in (SICK_QUESTION, LEAVE_QUESTION)] == [
            "60일입니다.",
            "15일입니다.",
        ]
        citewell.golden.judge(SICK_QUESTION, None)
        assert citewell.ask(SICK_QUESTION).entry is None


def test_a_calibration_of_outdated_inputs_is_never_installed(citewell, block_method, monkeypatch):
    citewell.bank.add([SICK_LEAVE, ANNUAL_LEAVE])
    served_ids, save_manifest = [], SnapshotStore.save_manifest

    def record_served_ids(store, manifest, *, serve):
        bank = store.assemble_snapshot(manifest).bank
        served_ids.extend(entry.id for entry in bank.find_by_phrasing(LEAVE_QUESTION))
        save_manifest(store, manifest, serve=serve)

    with ThreadPoolExecutor(1) as pool:
        with block_method(Calibrator, "calibrate") as calibrating:
            future = pool.submit(citewell.calibrate)
            assert calibrating.wait(60)
            monkeypatch.setattr(SnapshotStore, "save_manifest", record_served_ids)
            with citewell.publisher.transaction():
                citewell.workspace.entries.delete("leave")
        future.result()
    assert served_ids == []
    assert not citewell.publisher.needs_calibration()


def test_an_askers_thread_never_publishes(citewell, monkeypatch):
    with citewell.workspace.transaction():
        citewell.workspace.metadata.glossary = {"골골찬스": "병가"}  # as a process that was killed before it published
    threads, save_manifest = [], SnapshotStore.save_manifest

    def record_thread(*args, **kwargs):
        threads.append(threading.current_thread())
        save_manifest(*args, **kwargs)

    monkeypatch.setattr(SnapshotStore, "save_manifest", record_thread)
    with Citewell() as reopened:
        assert "60일" in reopened.ask("골골찬스 며칠 써요").answer
    assert threads
    assert threading.current_thread() not in threads
