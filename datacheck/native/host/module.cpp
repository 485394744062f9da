// The extension datacheck._native, which screen/host.py drives. _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "footer.h"
#include "group.h"
#include "members.h"

namespace nb = nanobind;
using namespace datacheck;
using namespace nb::literals;

namespace {

using Slots = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using LinkFields = std::tuple<u32, u32, bool, bool>;
using ChunkFields = std::tuple<u64, u64, u32, u32, u32>;

// A plan, with the memory that it points into.
struct Column {
  ColumnPlan plan{};
  std::vector<u64> allow;
  Slots slots;
};

void make_column(Column* self, u32 leaf, u32 kind, std::tuple<bool, bool, bool> nesting,
                 std::pair<bool, bool> accepts_nulls, std::pair<u32, u32> lengths, std::pair<u64, u64> bounds,
                 bool whole, bool accepts_nan, std::vector<u64> allow,
                 std::optional<std::pair<Slots, u64>> members,
                 std::optional<std::tuple<u64, u32, u32>> padding, const std::vector<LinkFields>& links) {
  Column& column = *new (self) Column;
  ColumnPlan& plan = column.plan;
  plan.leaf = leaf;
  plan.kind = Kind(kind);
  plan.nesting = Nesting{std::get<0>(nesting), std::get<1>(nesting), std::get<2>(nesting)};
  std::tie(plan.accepts_null_rows, plan.accepts_null_elements) = accepts_nulls;
  std::tie(plan.shortest, plan.longest) = lengths;
  column.allow = std::move(allow);
  plan.values = ValueTest{bounds.first,        bounds.second,       whole, accepts_nan,
                          column.allow.data(), column.allow.size(), {}};
  if (members) {
    column.slots = members->first;
    plan.values.members =
        MemberTable{reinterpret_cast<const u64*>(column.slots.data()), column.slots.size(), members->second};
  }
  if (padding) {
    plan.has_padding = true;
    plan.padding = std::get<0>(*padding);
    plan.side = Side(std::get<1>(*padding));
    plan.least_ids = std::get<2>(*padding);
  }
  for (const auto& [other, link_kind, include_last, allow_empty] : links)
    plan.links.push_back(Link{other, LinkKind(link_kind), include_last, allow_empty});
}

// Calls back into Python, which owns files and zstd. Only then is the GIL held.
class PythonInput final : public Input {
 public:
  PythonInput(nb::callable read_into, nb::callable expand_zstd)
      : read_into_(read_into), expand_zstd_(expand_zstd) {}

  u64 read(u64 offset, u8* into, u64 size) override {
    nb::gil_scoped_acquire gil;
    return lesser(size, nb::cast<u64>(read_into_(offset, view_of(into, size, PyBUF_WRITE))));
  }

  const u8* expand_zstd(Span stored, u32 size) override {
    nb::gil_scoped_acquire gil;
    expanded_ = nb::none();  // so that its memory, still in the cache, is used again
    expanded_ = expand_zstd_(view_of(stored.at, stored.size(), PyBUF_READ), size);
    if (!PyMemoryView_Check(expanded_.ptr())) return nullptr;
    const Py_buffer* bytes = PyMemoryView_GET_BUFFER(expanded_.ptr());
    return u64(bytes->len) == size ? static_cast<const u8*>(bytes->buf) : nullptr;
  }

 private:
  static nb::object view_of(const u8* bytes, u64 size, int access) {
    PyObject* view =
        PyMemoryView_FromMemory(const_cast<char*>(reinterpret_cast<const char*>(bytes)), size, access);
    if (!view) throw nb::python_error();
    return nb::steal(view);
  }

  nb::callable read_into_, expand_zstd_;
  nb::object expanded_;
};

Isa isa_for(bool portable) { return portable ? Isa::portable : best_isa(); }

std::vector<i64> screen_group(const std::vector<const Column*>& columns,
                              const std::vector<ChunkFields>& places, nb::callable read_into,
                              nb::callable expand_zstd, Buffers& buffers, u64 read_size, u64 waiting_rows,
                              bool portable) {
  if (columns.size() != places.size()) throw std::invalid_argument("each column needs one chunk");
  std::vector<Chunk> chunks;
  for (u64 i = 0; i < columns.size(); ++i) {
    const auto [start, end, entries, rows, codec] = places[i];
    if (!columns[i] || start > end || !entries || entries >= no_length)
      throw std::invalid_argument("not a chunk");
    chunks.push_back(Chunk{&columns[i]->plan, start, end, entries, rows, Codec(codec)});
  }
  PythonInput input(read_into, expand_zstd);
  nb::gil_scoped_release no_gil;
  std::vector<i64> results;
  for (ChunkOutcome outcome :
       GroupScreen(Settings{isa_for(portable), read_size, waiting_rows}, chunks, input, buffers).run())
    results.push_back(outcome.verdict == Verdict::clear ? i64(outcome.items) : -i64(outcome.verdict));
  return results;
}

u64 fill_members(Slots keys, u64 shift,
                 nb::ndarray<std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu> slots) {
  if (shift > 63 || ~0ull >> shift >= slots.size()) throw std::invalid_argument("too few slots");
  nb::gil_scoped_release no_gil;
  return fill_member_table(reinterpret_cast<const u64*>(keys.data()), keys.size(), shift,
                           reinterpret_cast<u64*>(slots.data()), slots.size());
}

Span span_of(const nb::bytes& bytes) {
  const u8* start = static_cast<const u8*>(bytes.data());
  return Span{start, start + bytes.size()};
}

std::optional<std::vector<u32>> shortest_bounds(nb::bytearray footer, u32 leaves) {
  const u8* start = static_cast<const u8*>(footer.data());
  FooterWalk walk(Span{start, start + footer.size()}, leaves);
  if (!walk.run()) return std::nullopt;
  return walk.shortest_bounds;
}

std::optional<nb::bytes> unsnappy_bytes(nb::bytes stored, u32 size, bool portable) {
  std::vector<u8> output(size);
  if (!unsnappy(isa_for(portable), span_of(stored), output.data(), size)) return std::nullopt;
  return nb::bytes(output.data(), size);
}

}  // namespace

NB_MODULE(_native, module) {
  // Buffers belong to threads, which may outlive the interpreter.
  nb::set_leak_warnings(false);
  module.attr("instructions") = best_isa() == Isa::avx2 ? "avx2" : "portable";
  nb::class_<Buffers>(module, "Buffers").def(nb::init<>());
  nb::class_<Column>(module, "Column")
      .def("__init__", make_column, nb::kw_only(), "leaf"_a, "kind"_a, "nesting"_a, "accepts_nulls"_a,
           "lengths"_a, "bounds"_a, "whole"_a, "accepts_nan"_a, "allow"_a, "members"_a.none(),
           "padding"_a.none(), "links"_a);
  module.def("screen_group", screen_group, "columns"_a, "chunks"_a, "read_into"_a, "expand_zstd"_a,
             "buffers"_a, "read_size"_a, "waiting_rows"_a, "portable"_a);
  module.def("shortest_bounds", shortest_bounds, "footer"_a, "leaves"_a);
  module.def("fill_members", fill_members, "keys"_a, "shift"_a, "slots"_a.noconvert());
  module.def("unsnappy", unsnappy_bytes, "stored"_a, "size"_a, "portable"_a);
  module.def(
      "crc32", [](nb::bytes bytes, bool portable) { return checksum(isa_for(portable), span_of(bytes)); },
      "content"_a, "portable"_a);
}
