"""DAGs for test_airflow.py, which lays out the data under CLICKS_LAKE."""

import os
import shutil
import signal
import threading
from datetime import timedelta
from pathlib import Path

from airflow.sdk import Asset, ObjectStoragePath, dag, task

from datacheck.integrations.airflow import DatacheckOperator

LAKE = os.environ["CLICKS_LAKE"]
SCHEMA = f"{LAKE}/schema.yaml"
AT_ONCE = {"retries": 2, "retry_delay": timedelta(0)}


@task
def after():
    pass


def faltering_disk(name, trouble):
    """The local disk as a store, which calls `trouble` the first time that the fourth file is read."""
    from fsspec.implementations.dirfs import DirFileSystem
    from fsspec.implementations.local import LocalFileSystem

    class Disk(LocalFileSystem):
        cachable = False

        def cat_file(self, path, **options):
            if path.endswith("part_0004.parquet") and not (mark := Path(LAKE, f"{name}.met")).exists():
                mark.touch()
                trouble()
            return super().cat_file(path, **options)

    return DirFileSystem(LAKE, Disk())


def time_out():
    raise TimeoutError("the store timed out")


def send(number):
    signal.pthread_kill(threading.main_thread().ident, number)


@dag(default_args=AT_ONCE)
def on_failure():
    for choice in "fail", "skip", "warn":
        paths = {"out": f"{LAKE}/{choice}/out", "clean": f"{LAKE}/{choice}/clean"}
        check = DatacheckOperator(
            task_id=choice, data=f"{LAKE}/clicks", schema=SCHEMA, on_failure=choice, **paths
        )
        check >> after.override(task_id=f"after_{choice}")()
    DatacheckOperator(task_id="no_data", data=f"{LAKE}/absent", schema=SCHEMA, on_failure="warn")
    DatacheckOperator(task_id="no_connection", data=f"{LAKE}/clicks", schema=SCHEMA, conn_id="absent")
    DatacheckOperator(task_id="no_provider", data="absent://lake/clicks", schema=SCHEMA, conn_id="other")


@dag
def mapped():
    @task
    def days():
        return [f"{LAKE}/clicks/day={day}" for day in range(3)]

    folders = days()
    DatacheckOperator.partial(task_id="operator", schema=SCHEMA, max_bad=2).expand(data=folders)

    @task.datacheck(schema=SCHEMA, max_bad="{{ 1 + 1 }}", outlets=[Asset("days")])
    def decorated(day, ds=None) -> dict:
        return {"data": f"{LAKE}/clicks/day={day}", "out": f"{LAKE}/mapped/{ds}/{day}"}

    decorated.expand(day=[0, 1])

    @task
    def same(folder):
        return folder

    @task.datacheck(
        schema=ObjectStoragePath(f"file://{SCHEMA}"),
        max_bad=6,
        out=f"{LAKE}/all",
        report_url="https://reports.example/{{ ds }}",
    )
    def together(folders):
        return folders

    together(same.expand(folder=folders))


@dag
def interrupted():
    @task.datacheck(schema=SCHEMA, max_bad=6, threads=1, io_threads=1, out=f"{LAKE}/retried", **AT_ONCE)
    def retried():
        return {"data": "clicks", "filesystem": faltering_disk("retried", time_out)}

    @task.datacheck(schema=SCHEMA, max_bad=6, threads=1, io_threads=1, out=f"{LAKE}/killed")
    def killed(task=None):
        def terminate():
            send(signal.SIGTERM)  # how Airflow kills a task
            task._cancel.wait(60)

        return {"data": "clicks", "filesystem": faltering_disk("killed", terminate)}

    @task.datacheck(schema=SCHEMA, max_bad=6, out=f"{LAKE}/late", execution_timeout=timedelta(hours=1))
    def late():
        return {"data": "clicks", "filesystem": faltering_disk("late", lambda: send(signal.SIGALRM))}

    retried(), killed(), late()


@dag(default_args=AT_ONCE | {"schema": SCHEMA, "max_bad": 6})
def on_s3():
    DatacheckOperator(task_id="upload", data=f"{LAKE}/clicks", out="s3://lake/uploaded", conn_id="lake")
    DatacheckOperator(
        task_id="two_connections",
        data=ObjectStoragePath("s3://reader@lake/clicks"),
        out=ObjectStoragePath("s3://lake/{{ task.task_id }}", conn_id="lake"),
    )
    DatacheckOperator(task_id="wrong_key", data="s3://lake/clicks", conn_id="wrong")


@dag(default_args=AT_ONCE)
def alerts():
    def save_exception(context):
        Path(LAKE, "odd.exception").write_text(str(context["exception"]))

    @task.datacheck(
        out=f"{LAKE}/odd-out",
        metrics=LAKE + "/{{ ds }}.prom",
        markdown=f"{LAKE}/odd.md",
        on_failure_callback=save_exception,
    )
    def odd():
        import pyarrow as pa
        import pyarrow.parquet as pq

        column = "<!channel>\n"
        pq.write_table(pa.table({column: [1, 5, 5, 5]}), f"{LAKE}/odd.parquet")
        return {"data": f"{LAKE}/odd.parquet", "schema": {"columns": {column: {"vocabulary": {"size": 5}}}}}

    @task.datacheck(schema=SCHEMA, require_success=True)
    def early(ti=None):
        """The folder is absent at the first try, unfinished at the second and whole at the third."""
        if ti.try_number == 2:
            shutil.copytree(f"{LAKE}/1", f"{LAKE}/early")
        if ti.try_number == 3:
            Path(LAKE, "early/_SUCCESS").touch()
        return f"{LAKE}/early"

    @task.datacheck(schema=SCHEMA, require_success=True, metrics=f"{LAKE}/never.prom")
    def never():
        return []

    odd(), early(), never()


on_failure(), mapped(), interrupted(), alerts(), on_s3()
