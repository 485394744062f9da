import re
from pathlib import Path

import pyarrow as pa
import pytest

import datacheck
from tests.report.runs import IDS, enlarged, odd_run, run

pytestmark = pytest.mark.usefixtures("here")


def marked(page):
    return re.findall("<mark>(.*?)</mark>", page)


def test_the_written_page_is_that_of_the_written_report():
    run({"a.parquet": {"id": [10]}})
    assert Path("out/report.html").read_text("utf-8") == datacheck.Report.load("out").to_html()


def test_only_the_offending_element_is_marked():
    page = run({"a.parquet": {"id": [[1] * 20 + [77, 2], [3, None]]}}).to_html()
    assert sorted(marked(page)) == ["77", "null"]
    assert f"… {'<span>1</span> ' * 6}<mark>77</mark> <span>2</span>" in page


def test_a_length_is_not_marked_as_an_element():
    assert marked(run({"a.parquet": {"id": [[3, 3, 3]]}}, {"id": {"length": {"max": 2}}}).to_html()) == [
        "length 3"
    ]


@pytest.mark.parametrize("form", ["to_html", "_repr_html_"])
def test_users_text_stays_text(form):
    page = getattr(odd_run(profile=True), form)()
    assert "&lt;script&gt;" in page and "&lt;b&gt;gone" in page
    assert not re.search("<script|<b>gone|\x1b|\u202e", page)


@pytest.mark.parametrize("text", ["_id", '"' * 300, "\U0001f600" * 300], ids=["usual", "quotes", "emoji"])
def test_the_size_is_bounded(text):
    document = run({"a.parquet": {"id": [[1, 10]]}}, profile=True).to_dict()
    report = datacheck.Report(
        enlarged(document, columns=2000, files=100_000 if text == "_id" else 50, text=text)
    )
    page = report.to_html()
    assert len(page.encode()) < 2_000_000
    assert "more, in report.json" in page
    assert len(report._repr_html_().encode()) < 200_000


@pytest.mark.parametrize(
    "values",
    [
        pa.array([-(2**63), 2**63 - 1]),
        pa.array([2**64 - 1], pa.uint64()),
        pa.array([-1.7e308, 1.7e308]),
        pa.array([1.7e308]),
        pa.array([float("nan"), 0.5]),
        pa.array([None], pa.int64()),
        pa.array([[]], pa.list_(pa.int64())),
        pa.array([], pa.int64()),
    ],
    ids=str,
)
@pytest.mark.parametrize("declared", [IDS, {"id": {}}])
def test_any_profile_can_be_drawn(values, declared):
    page = run({"a.parquet": {"id": values}}, declared, profile=True).to_html()
    assert ("<h3>id</h3>" in page) == bool(len(values))
    assert not re.search(r'(d|x|width)="[^"]*(nan|inf)', page)


@pytest.mark.parametrize(("largest", "is_red"), [(999, False), (1000, True)])
def test_the_profile_shows_red_only_for_ids_past_the_vocabulary(largest, is_red):
    page = run(
        {"a.parquet": {"id": [0, largest]}}, {"id": {"vocabulary": {"size": 1000}}}, profile=True
    ).to_html()
    assert ('class="error"' in re.search("<article>.*</article>", page)[0]) == is_red


@pytest.mark.parametrize(
    ("limits", "is_red"), [({"min": 1, "max": 99}, False), ({"min": 2}, True), ({"max": 98}, True)]
)
def test_the_profile_shows_red_for_lengths_past_a_limit_within_a_bin(limits, is_red):
    page = run({"a.parquet": {"id": [[0], [0] * 99]}}, {"id": {"length": limits}}, profile=True).to_html()
    assert ('class="error"' in re.search("<article>.*</article>", page)[0]) == is_red


def test_a_frequent_id_that_is_reserved_says_so():
    columns = {"id": IDS["id"] | {"padding": {"id": 0}}}
    assert run({"a.parquet": {"id": [[1, 0]]}}, columns, profile=True).to_html().count(" (padding)") == 1


def test_a_frame_has_a_page_and_a_display():
    report = datacheck.validate(pa.table({"id": [1, 10]}), {"columns": IDS})
    assert marked(report.to_html()) == marked(report._repr_html_()) == ["10"]
