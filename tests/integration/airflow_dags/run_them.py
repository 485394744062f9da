"""Runs DAGs on a real Airflow, in one process as the first is slow, and saves what its database holds."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path


def outcome(dag, day, conf):
    from airflow.models.asset import AssetEvent
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    run = dag.test(logical_date=datetime(2026, 1, day, tzinfo=UTC), run_conf=conf)
    tasks = {
        name_of(task.task_id, task.map_index): {
            "state": task.state,
            "tries": task.try_number,
            "xcom": {},
            "assets": {},
        }
        for task in run.get_task_instances()
    }
    with create_session() as session:
        for xcom in session.scalars(select(XComModel).filter_by(dag_id=dag.dag_id, run_id=run.run_id)):
            tasks[name_of(xcom.task_id, xcom.map_index)]["xcom"][xcom.key] = XComModel.deserialize_value(xcom)
        for event in session.scalars(
            select(AssetEvent).filter_by(source_dag_id=dag.dag_id, source_run_id=run.run_id)
        ):
            tasks[name_of(event.source_task_id, event.source_map_index)]["assets"][event.uri] = event.extra
    return tasks


def name_of(task_id, map_index):
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"


def main(runs, target):
    from airflow.dag_processing.dagbag import DagBag
    from airflow.utils.db import upgradedb

    upgradedb()
    bag = DagBag()
    assert not bag.import_errors, bag.import_errors
    outcomes = {name: outcome(bag.dags[dag_id], day, conf) for name, (dag_id, day, conf) in runs.items()}
    Path(target).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2])
