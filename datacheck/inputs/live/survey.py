"""A first look at a batch: which features it holds, of what types, and how they are tied."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from datacheck import rules
from datacheck.adapters.trainers.facts import TENSOR
from datacheck.columns.shape import shapes_of
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.frames import is_nullable
from datacheck.inputs.live.arrays import Importer
from datacheck.inputs.live.bags import ties
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.leaves import LeafKind, LeafPath, Leaves, is_unnamed, names_for
from datacheck.inputs.live.readers import ArrayLeaf, ArrowLeaf, CudfSeries, FeatureReader, MerlinLeaves
from datacheck.inputs.live.torchrec import JaggedLeaf, KeyedLeaf
from datacheck.plan.contract import Contract
from datacheck.rules.backend import DeviceChoice
from datacheck.schema.declaration import Declaration, matches
from datacheck.schema.names import WEIGHTS_SUFFIX

_SINGLES = {
    LeafKind.ARRAY: ArrayLeaf,
    LeafKind.JAGGED: JaggedLeaf,
    LeafKind.CUDF_SERIES: CudfSeries,
    LeafKind.OTHER: ArrowLeaf,
}


class BatchSurvey:
    """What cannot be read is an error only later, and only if it is declared."""

    def __init__(self, leaves: Leaves, contract: Contract | None, device: DeviceChoice) -> None:
        declarations = contract.declarations if contract else ()
        self._reading = reading = Reading(Importer(device))
        self.readers: list[tuple[FeatureReader, list[str]]] = []
        self.weights: list[str] = []  # those that a TorchRec tensor carries
        for reader in _readers(leaves, declarations):
            own = Reading(reading.importer)
            try:
                reader.read(leaves.items, own)
            except UsageError:
                own.features.clear()
            reading.features |= own.features
            reading.broken |= own.broken
            self.readers.append((reader, list(own.features or reader.names)))
            if isinstance(reader, JaggedLeaf | KeyedLeaf):
                self.weights += [name for name in own.features if name not in reader.names]
        self.ties = list(ties(contract, reading.features)) if contract else []
        for tie in self.ties:
            tie.apply(reading)

    def columns(self) -> pa.Schema:
        features = self._reading.features
        return pa.schema(
            pa.field(
                name,
                features[name].type if name in features else pa.null(),
                metadata=TENSOR if isinstance(reader, ArrayLeaf) else None,
            )
            for reader, names in self.readers
            for name in names
            if not is_unnamed(name)
        )

    def sparing_weights(self, declaration: Declaration) -> Declaration:
        """A pattern such as `C*` is meant for the ids. Only keys that end as their names do reach weights."""
        if not self.weights:
            return declaration
        entries = list(declaration.entries)
        own = [(key, keys) for key, keys in entries if key.endswith(WEIGHTS_SUFFIX)]
        for name in self.weights:
            entries += [(name, None), *((name, keys) for key, keys in own if matches(key, name))]
        return replace(declaration, entries=tuple(entries))

    def finite_weights(self, contract: Contract, declared: Collection[str]) -> Iterator[rules.Finite]:
        """For the undeclared weights of declared ids."""
        for shape in shapes_of(self.columns()):
            ids = shape.name.removesuffix(WEIGHTS_SUFFIX)
            is_meant = shape.name in self.weights and shape.name not in declared and ids in declared
            if is_meant and pa.types.is_floating(shape.type):
                severity = contract.severity(contract.schema, ids, "not_finite")
                yield rules.Finite(shape.name, "not_finite", severity, shape.depth)

    def advised(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        has_unnamed = any(is_unnamed(name) for _, names in self.readers for name in names)
        advice = " The batch has arrays without names: give them theirs with `names`."
        for finding in findings:
            if finding.code == "undeclared_column" and finding.column in self.weights:
                continue  # They come with their ids.
            is_meant = has_unnamed and finding.code == "missing_column"
            yield replace(finding, message=finding.message + advice) if is_meant else finding

    def widened(self, contract: Contract) -> Iterator[Finding]:
        """The rules see bfloat16 as float32, but a trainer that needs float32 does not."""
        for name, stored in self._reading.importer.widened.items():
            for declaration in contract.declarations:
                if (spec := declaration.column(name)) and spec.dtype and "float32" in spec.dtype:
                    needs = f"{declaration.source} needs {' or '.join(spec.dtype)}"
                    yield Finding.error("wrong_type", f"It is stored as {stored}, but {needs}.", column=name)


def _readers(leaves: Leaves, declarations: Sequence[Declaration]) -> Iterator[FeatureReader]:
    exact = {name for each in declarations for name in each.names}
    offsets_of = dict(_merlin_pairs({path: at for at, path in enumerate(leaves.paths)}, exact))
    paths: dict[int, list[LeafPath]] = {}  # for each leaf, those of its features
    for at, path in enumerate(leaves.paths):
        if leaves.kinds[at] is LeafKind.KEYED:
            paths[at] = [(*path, key) for key in leaves.items[at].keys()]  # noqa: SIM118
        elif at in offsets_of:
            paths[at] = [(*path[:-1], path[-1].removesuffix("__values"))]
        elif at not in offsets_of.values():
            paths[at] = [path]
    all_names = iter(names_for([path for own in paths.values() for path in own], declarations))
    for at, own in paths.items():
        names, last = [next(all_names) for _ in own], leaves.paths[at][-1]
        if leaves.kinds[at] is LeafKind.KEYED:
            if names:
                yield KeyedLeaf("KeyedJaggedTensor" if isinstance(last, range) else str(last), at, names)
        elif at in offsets_of:
            yield MerlinLeaves(names[0], at, offsets_of[at])
        else:
            nullable = is_nullable(names[0], declarations)
            yield _SINGLES[leaves.kinds[at]](names[0], at, nullable)  # type: ignore[misc]


def _merlin_pairs(places: Mapping[LeafPath, int], declared: set[str]) -> Iterator[tuple[int, int]]:
    for (*outer, key), at in places.items():
        if isinstance(key, str) and key.endswith("__values") and key not in declared:
            offsets = (*outer, key.removesuffix("__values") + "__offsets")
            if offsets in places:
                yield at, places[offsets]
