"""DAGs for test_airflow.py, which lays out the data under CLICKS_LAKE."""

import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import Asset, ObjectStoragePath, dag, task

from datacheck.integrations.airflow import DatacheckOperator

LAKE = os.environ["CLICKS_LAKE"]
SCHEMA = f"{LAKE}/schema.json"
AT_ONCE = {"retries": 2, "retry_delay": timedelta(0)}


@task
def after():
    pass


def faltering_disk(trouble):
    """The local disk as a store, which calls `trouble` the first time that the fourth file is read."""
    from fsspec.implementations.dirfs import DirFileSystem
    from fsspec.implementations.local import LocalFileSystem

    class Disk(LocalFileSystem):
        cachable = False

        def cat_file(self, path, **options):
            if path.endswith("part_0004.parquet") and not (mark := Path(LAKE, trouble.__name__)).exists():
                mark.touch()
                trouble()
            return super().cat_file(path, **options)

    return DirFileSystem(LAKE, Disk())


def time_out():
    raise TimeoutError("the store timed out")


def terminate():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)  # how Airflow kills a task
    time.sleep(1)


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
    @task.datacheck(schema=SCHEMA, max_bad=6, threads=1, out=f"{LAKE}/retried", **AT_ONCE)
    def retried():
        return {"data": "clicks", "filesystem": faltering_disk(time_out)}

    @task.datacheck(schema=SCHEMA, max_bad=6, threads=1, out=f"{LAKE}/killed")
    def killed():
        return {"data": "clicks", "filesystem": faltering_disk(terminate)}

    retried(), killed()


@dag(default_args=AT_ONCE | {"schema": SCHEMA, "max_bad": 6})
def on_s3():
    paths = {"out": "s3://lake/airflow/{{ ds }}/out", "clean": "s3://lake/airflow/{{ ds }}/clean"}
    DatacheckOperator(task_id="remote", data="s3://lake/clicks", conn_id="lake", **paths)
    DatacheckOperator(
        task_id="upload", data=f"{LAKE}/clicks", out=ObjectStoragePath("s3://lake@lake/uploaded")
    )
    DatacheckOperator(task_id="wrong_key", data="s3://lake/clicks", conn_id="wrong")


on_failure(), mapped(), interrupted(), on_s3()
