import pytest
import yaml

from tests.support import shared_data
from tests.trainers.support import bad, check, errors, hint, imported, is_clean, lint, said, saved

SAMPLES = (
    "criteo_f15.yaml",
    "13_num_10_cat.yaml",
    "wider_dtypes.yaml",
    "small_csv.yaml",
    "derived/model_size.json",
)


def spec(*tables):
    features = {f"cat_{at}.bin": table for at, table in enumerate(tables)}
    return {
        "feature_spec": dict(sorted(features.items()))
        | {"num_0": {"dtype": "float16"}, "label": {"dtype": "bool"}},
        "channel_spec": {"categorical": list(features), "numerical": ["num_0"], "label": ["label"]},
    }


def tables(count, rows=10):
    return {"categorical": {f"c{at}": {"cardinality": rows} for at in range(count)}}


@pytest.mark.parametrize("name", SAMPLES)
def test_published_files(name):
    file = shared_data(f"public/dlrm/{name}")
    assert is_clean(lint(file)) and is_clean(lint(imported(file)))


def test_the_two_files_differ_by_one():
    folder = shared_data("public/dlrm")
    assert is_clean(lint(folder / "criteo_f15.yaml", folder / "derived/model_size.json"))
    assert errors(lint(folder / "13_num_10_cat.yaml", folder / "derived/model_size.json")) == [
        "model_mismatch"
    ]


def test_a_largest_id_is_one_below_a_cardinality():
    data = {"_c0": [0, 1], "_c1": [0.5, 0.5], "_c2": [9, 10]}
    for model in spec({"cardinality": 10}), {"_c2": 9}:
        for declaration in saved(model), imported(model):
            assert bad(check(data, schema=declaration)) == {("_c2", "out_of_vocabulary"): [1]}
    assert yaml.safe_load(imported({"_c2": 9}).read_text())["columns"]["_c2"]["vocabulary"] == {"size": 10}
    warning = said(lint(spec({"cardinality": 10}), {"_c2": 10}), "warning")
    assert "10 rows" in warning and "11" in warning


def test_sizes_go_by_their_order_in_the_file():
    report = check({"_c14": [50], "_c15": [50]}, {"_c15": 99, "_c14": 9})
    assert bad(report) == {("_c15", "out_of_vocabulary"): [0]} and "order" in said(report, "warning")
    assert bad(check({f"_c{at}": [at // 14 * 10] for at in range(15)}, {"C1": 9})) == {
        ("_c14", "out_of_vocabulary"): [0]
    }


def test_columns_by_name():
    data = {"cat_0": [10], "clicked": [1], "num_0": [1.0]}
    assert errors(check(data, spec({"cardinality": 10}))) == ["missing_column"]
    report = check(data, {"config": spec({"cardinality": 10}), "columns": {"label": "clicked"}})
    assert bad(report) == {("cat_0", "out_of_vocabulary"): [0]} and not report["findings"]


def test_values_that_the_conversion_would_change():
    data = {f"_c{at}": [0.0] * 3 for at in range(1, 14)} | {"_c0": [0, 1, 2], "_c14": [3, 300, 3]}
    report = check(data | {"_c5": [65_519.0, 65_520.0, -1e6]}, {"_c14": 99})
    assert bad(report) == {
        ("_c0", "out_of_range"): [2],
        ("_c5", "out_of_range"): [1, 2],
        ("_c14", "out_of_vocabulary"): [1],
    }
    assert "neighbouring table" in hint(report, "_c14") and "wraps" in hint(report, "_c14")
    assert "float16" in hint(report, "_c5")
    separate = check(data, {"config": {"_c14": 99}, "embedding_type": "multi_table"})
    assert "neighbouring" not in hint(separate, "_c14")


@pytest.mark.parametrize(
    ("table", "found"),
    [
        ({"cardinality": 128, "dtype": "int8"}, []),
        ({"cardinality": 129, "dtype": "int8"}, ["dtype_too_narrow"]),
        ({"cardinality": 2**31}, ["dtype_too_narrow"]),
        ({"cardinality": 2**31, "dtype": "int64"}, []),
        ({"cardinality": 10, "dtype": "float32"}, ["model_mismatch"]),
        ({"cardinality": "auto"}, []),
    ],
)
def test_id_types(table, found):
    assert errors(lint(spec(table))) == found


def test_hashing_makes_every_id_safe():
    model = {"config": {"_c2": 9}, "hash_indices": True, "max_table_size": 5}
    assert is_clean(check({"_c2": [-3, 10**12]}, model))
    assert bad(check({"_c2": [None, 1]}, model)) == {("_c2", "null_value"): [0]}


@pytest.mark.parametrize(
    ("flags", "severity", "message"),
    [
        ({"embedding_dim": 64, "bottom_mlp_sizes": "512,256,128"}, "error", "ends in 128"),
        ({"max_table_size": 5}, "error", "needs hash_indices"),
        ({"embedding_type": "joint_fused", **tables(10)}, "error", "exactly 26"),
        ({"embedding_type": "joint_fused", "gpus": 8}, "error", "one GPU"),
        ({"embedding_type": "custom_cuda", "embedding_dim": 2048, "interaction_op": "dot"}, "error", "1024"),
        ({"embedding_type": "joint_sparse", **tables(3, 10**9)}, "error", "32 bits"),
        ({"interaction_op": "cuda_dot", "embedding_dim": 256}, "error", "at most 128"),
        ({"interaction_op": "cuda_dot", **tables(32)}, "error", "at most 31"),
        ({"embedding_dim": 256}, "warning", "the default"),
    ],
)
def test_flags_that_do_not_fit(flags, severity, message):
    (finding,) = lint({"model": {"kind": "dlrm", **flags}})["findings"]
    assert finding["severity"] == severity and message in finding["message"]


@pytest.mark.parametrize(
    "flags",
    [
        {"embedding_dim": 64},
        {"embedding_type": "joint_fused", "embedding_dim": 128},
        {"embedding_type": "joint_fused", **tables(26)},
        {"embedding_type": "custom_cuda", "embedding_dim": 64, **tables(10)},
        {"interaction_op": "cuda_dot", "embedding_dim": 128, **tables(31)},
        {"interaction_op": "dot", "embedding_dim": 256, **tables(40)},
    ],
)
def test_flags_that_fit_as_far_as_is_known(flags):
    assert is_clean(lint({"model": {"kind": "dlrm", **flags}}))


def test_no_id_goes_without_a_lookup_unless_it_is_hashed():
    schema, model = {"columns": {"c0": {"allow": -1}}}, {"kind": "dlrm", **tables(1)}
    assert errors(lint(schema, model)) == ["model_mismatch"]
    assert is_clean(lint(schema, model | {"hash_indices": True}))
