"""A model server goes down and comes back, with no restart."""

import pytest
from model_server import FAULTS, ModelServer
from support import SICK_LEAVE, replace_in_file

from citewell import Citewell
from citewell.core.errors import UnavailableError

pytestmark = pytest.mark.integration


@pytest.fixture
def server():
    with ModelServer() as model_server:
        yield model_server


def test_without_its_reranker_search_keeps_the_fused_order_and_nothing_is_cached(documents_directory, server):
    with Citewell(reranker=server.reranker) as citewell:
        citewell.sync(documents_directory)
        server.fault = FAULTS["crash"]
        assert citewell.search("부장 숙박비")[0].provision == "제3조"
        assert [citewell.ask("부장 숙박비").path for _ in range(2)] == ["quoted", "quoted"]
        assert citewell.ask("주차장 요금").path == "none"
        server.fault = None
        assert [citewell.ask("부장 숙박비").path for _ in range(2)] == ["quoted", "cache"]


def test_a_change_is_published_without_the_reranker_and_calibrated_once_it_is_back(documents_directory, server):
    with Citewell(reranker=server.reranker) as citewell:
        citewell.sync(documents_directory)
        citewell.bank.add([SICK_LEAVE])
        server.fault = FAULTS["crash"]
        citewell.bank.add([SICK_LEAVE | {"answer": "60일입니다."}])
        assert citewell.ask("병가는 며칠인가요?").answer == "60일입니다."
        assert "has changed" in citewell.calibration().verdict
        server.fault = None
        citewell.sync()
        assert "has changed" not in citewell.calibration().verdict


def test_revised_text_stops_being_served_though_it_cannot_be_embedded(documents_directory, server):
    with Citewell(embedder=server.embedder) as citewell:
        citewell.sync(documents_directory)
        citewell.bank.add([SICK_LEAVE])
        assert citewell.ask("병가는 며칠인가요?").path == "instant"
        server.fault = FAULTS["crash"]
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        for operation in (citewell.sync, lambda: citewell.ask("병가는 며칠인가요?")):
            with pytest.raises(UnavailableError, match="The embedder"):
                operation()
        server.fault = None
        citewell.sync()
        assert "45일" in citewell.search("병가")[0].text
