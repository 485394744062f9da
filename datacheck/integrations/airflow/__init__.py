"""An Airflow 3 provider: `DatacheckOperator`, and `@task.datacheck` once the package is installed.

Schedulers parse DAGs constantly, so nothing here loads pyarrow or CuPy before a task runs.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from datacheck.errors import missing_extra

if TYPE_CHECKING:
    from datacheck.integrations.airflow.operator import DatacheckOperator

__all__ = ["DatacheckOperator"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package to find its providers, at a time when its own operators cannot be loaded.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not (find_spec("airflow") and find_spec("airflow.sdk")):
        raise missing_extra("DatacheckOperator", "airflow")
    from datacheck.integrations.airflow.operator import DatacheckOperator

    return DatacheckOperator
