"""Stand-ins for TorchRec's tensors, and a short form of a report."""

import datacheck


class Jagged:
    """The real ones compute and keep what they lack, so asking for that fails here."""

    def __init__(self, values, lengths=None, offsets=None, weights=None):
        self._values, self._lengths, self._offsets, self._weights = values, lengths, offsets, weights

    def values(self):
        return self._values

    def lengths(self):
        raise AssertionError("this would change the tensor")

    offsets = stride = to_dict = length_per_key = lengths

    def lengths_or_none(self):
        return self._lengths

    def offsets_or_none(self):
        return self._offsets

    def weights_or_none(self):
        return self._weights


class Keyed(Jagged):
    def __init__(self, keys, *parts, strides=None, counts=None, inverse=None, **named_parts):
        super().__init__(*parts, **named_parts)
        self._keys, self._strides, self._counts, self._inverse = list(keys), strides, counts, inverse

    def keys(self):
        return self._keys

    def variable_stride_per_key(self):
        return self._strides is not None

    def stride_per_key_per_rank(self):
        return [[stride] for stride in self._strides]

    def length_per_key_or_none(self):
        return self._counts

    def inverse_indices_or_none(self):
        return self._inverse


def ids(size, **more):
    return {"vocabulary": {"size": size}, **more}


def faults(batch, columns, **options):
    """Each error as (column, code), or as (column, rule, row, position, value) of its first example."""
    schema = {"columns": columns} | ({"checks": options.pop("checks")} if "checks" in options else {})
    report = datacheck.check_batch(batch, schema, **options)
    document = report.to_dict()
    found = {(each["column"], each["code"]) for each in document["findings"] if each["severity"] == "error"}
    for each in document["violations"]:
        if each["severity"] == "error":
            example = each["examples"][0]
            found.add((each["column"], each["rule"], example["row"], example["position"], example["value"]))
    assert report.status == document["status"] == ("failed" if found else "passed")
    assert report.status.upper() in str(report)
    return found
