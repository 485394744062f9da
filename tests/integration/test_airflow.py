"""The provider on a real Airflow with SQLite."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.integration.s3_server import KEY, REGION, SECRET, running_server
from tests.manual import blocks
from tests.pipelines import SCHEMA, published, write_clicks
from tests.support import ROOT, need_module

need_module("airflow")

DAGS = Path(__file__).parent / "airflow_dags"
LINK = "_link_ReportLink"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    (dags := home / "dags").mkdir()
    shutil.copy(DAGS / "cases.py", dags)
    shutil.copy(ROOT / "examples/airflow/train_on_clicks.py", dags)
    lake = home / "lake"
    write_clicks(lake / "clicks")
    (lake / "schema.json").write_text(json.dumps(SCHEMA))
    settings = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks a name server
        "CLICKS_LAKE": str(lake),
    }

    def python(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | settings | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout[-5000:]
        return done.stdout

    def run(runs, **environment):
        log = python(DAGS / "run_them.py", json.dumps(runs), home / "outcomes.json", **environment)
        (home / f"{next(iter(runs))}.log").write_text(log)
        return json.loads((home / "outcomes.json").read_text()) | {"log": log}

    return SimpleNamespace(lake=lake, python=python, run=run)


@pytest.fixture(scope="module")
def runs(airflow):
    example = {"passed": 0, "tolerated": 5, "failed": 500}
    return airflow.run(
        {status: ("train_on_clicks", {"bad_rows": rows}) for status, rows in example.items()}
        | {name: (name, {}) for name in ("on_failure", "mapped", "interrupted")}
    )


def states(tasks):
    return {name: task["state"] for name, task in tasks.items()}


@pytest.mark.parametrize(
    ("status", "day", "bad"), [("passed", "2026-01-01", 0), ("tolerated", "2026-01-02", 5)]
)
def test_the_example_trains_on_the_clean_copy(airflow, runs, status, day, bad):
    tasks, out = runs[status], airflow.lake / "reports" / day
    summary = {
        "status": status,
        "complete": True,
        "rows": 10_000,
        "bad": bad,
        "repaired": 0,
        "files": 1,
        "violations": int(bad > 0),
        "findings": 0,
        "report": str(out / "report.json"),
        "page": str(out / "report.html"),
        "clean": str(airflow.lake / "clean" / day),
        "error": None,
    }
    assert set(states(tasks).values()) == {"success"}
    link = (out / "report.html").as_uri()
    assert tasks["validate"]["xcom"] == {"summary": summary, "return_value": summary, LINK: link}
    assert tasks["validate"]["assets"] == {str(airflow.lake / "clean"): summary}
    assert tasks["train"]["xcom"]["return_value"]["rows"] == 10_000 - bad


def test_bad_data_stops_the_example_without_a_retry(runs):
    tasks = runs["failed"]
    assert states(tasks) == {"preprocess": "success", "validate": "failed", "train": "upstream_failed"}
    validate = tasks["validate"]
    summary = validate["xcom"]["summary"]
    assert (validate["tries"], validate["assets"]) == (1, {})
    assert (summary["status"], summary["bad"], summary["clean"]) == ("failed", 500, None)
    assert json.loads(Path(summary["report"]).read_text())["status"] == "failed"
    assert validate["xcom"][LINK].endswith("/2026-01-03/report.html")
    assert "out_of_vocabulary" in runs["log"]


@pytest.mark.parametrize(
    ("choice", "state", "downstream"),
    [("fail", "failed", "upstream_failed"), ("skip", "skipped", "skipped"), ("warn", "success", "success")],
)
def test_on_failure(runs, choice, state, downstream):
    task = runs["on_failure"][choice]
    assert (task["state"], task["tries"], task["assets"]) == (state, 1, {})
    assert task["xcom"]["summary"]["status"] == task["xcom"]["return_value"]["status"] == "failed"
    assert runs["on_failure"][f"after_{choice}"]["state"] == downstream


@pytest.mark.parametrize("name", ["no_data", "no_connection"])
def test_a_wrong_setting_fails_without_a_retry(runs, name):
    task = runs["on_failure"][name]
    summary = task["xcom"]["summary"]
    assert (task["state"], task["tries"], summary["status"]) == ("failed", 1, "error")
    assert "absent" in summary["error"]
    assert summary.keys() == runs["passed"]["validate"]["xcom"]["summary"].keys()


def test_mapped_tasks_and_the_decorator(airflow, runs):
    tasks = runs["mapped"]
    assert set(states(tasks).values()) == {"success"}
    summaries = {name: task["xcom"]["return_value"] for name, task in tasks.items()}
    assert [summaries[f"operator[{day}]"]["bad"] for day in range(3)] == [2, 2, 2]
    for day in 0, 1:
        summary = summaries[f"decorated[{day}]"]
        assert summary["report"] == str(airflow.lake / f"mapped/2026-01-05/{day}/report.json")
        assert tasks[f"decorated[{day}]"]["assets"] == {"days": summary}
    assert (summaries["together"]["files"], summaries["together"]["bad"]) == (6, 6)
    assert tasks["together"]["xcom"][LINK] == "https://reports.example/2026-01-05"


def test_storage_trouble_is_retried_and_resumes(runs):
    task = runs["interrupted"]["retried"]
    assert (task["state"], task["tries"]) == ("success", 2)
    report = json.loads(Path(task["xcom"]["summary"]["report"]).read_text())
    assert report["rows"]["bad"] == 6 and 3 <= report["run"]["resumed_files"] < 6


def test_killing_the_task_stops_the_scan(airflow, runs):
    task = runs["interrupted"]["killed"]
    assert task["state"] == "failed" and "cancelled" in task["xcom"]["summary"]["error"]
    assert published(airflow.lake / "killed") == {}
    assert len(list(airflow.lake.glob("killed/.datacheck/state/*.json"))) == 3


def test_a_connection_gives_the_keys_and_nothing_shows_them(airflow, tmp_path):
    need_module("airflow.providers.amazon")
    with running_server(tmp_path) as s3:
        write_clicks(s3.url("clicks"))
        extra = {"endpoint_url": f"http://{s3.address}", "region_name": REGION}
        connections = {
            f"AIRFLOW_CONN_{name}": json.dumps(
                {"conn_type": "aws", "login": KEY, "password": secret, "extra": extra}
            )
            for name, secret in {"LAKE": SECRET, "WRONG": f"{SECRET}-too"}.items()
        }
        outcome = airflow.run({"on_s3": ("on_s3", {})}, **connections)
        tasks = outcome["on_s3"]
        assert states(tasks) == {"remote": "success", "upload": "success", "wrong_key": "failed"}
        assert "_SUCCESS" in published(s3.url("airflow/2026-01-01/clean"))
        assert published(s3.url("airflow/2026-01-01/out")) == published(s3.url("uploaded"))
    assert tasks["remote"]["assets"]["s3://lake/airflow"]["clean"] == "s3://lake/airflow/2026-01-01/clean"
    assert tasks["wrong_key"]["tries"] == 1
    assert SECRET not in json.dumps(outcome) and KEY not in json.dumps(outcome)


def test_parsing_a_dag_loads_nothing_heavy(airflow):
    program = """if True:
        import copy, sys
        from airflow.sdk import DAG, task
        from datacheck.integrations.airflow import DatacheckOperator
        with DAG("parsed") as dag:
            DatacheckOperator(task_id="operator", data="data", out="out", clean="{{ params.clean }}")
            task.datacheck(task_id="decorated", out="out", clean="clean")(lambda: "data")()
        print([task.outlets[0].name for task in copy.deepcopy(dag).tasks])
        print(sorted({"pyarrow", "cupy", "polars"} & sys.modules.keys()))
    """
    assert airflow.python("-c", program).splitlines()[-2:] == ["['parsed.operator.clean', 'clean']", "[]"]


def test_the_manuals_dags_parse(airflow):
    examples = [code for language, code in blocks("docs/airflow.md") if language == "python"]
    (file := airflow.lake / "manual.py").write_text(
        "\n".join([*examples, "print(validate.function.__name__)"])
    )
    assert airflow.python(file).splitlines()[-1] == "validate"
