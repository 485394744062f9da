// The extension datacheck._native, which screen/host.py drives. _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <stdexcept>

#include "cut.h"
#include "footer.h"
#include "group.h"
#include "members.h"
#include "python_input.h"
#include "whole_file.h"

namespace nb = nanobind;
using namespace datacheck;
using namespace nb::literals;

namespace {

template <class T> using Array = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Slots = Array<const std::uint64_t>;
using Places = Array<const std::int64_t>;
using Texts = std::vector<nb::bytes>;
using TextSetFields = std::tuple<Slots, u64, Places, Places, Array<const u8>>;
using LeafFields = std::tuple<u32, u32, u32, std::vector<u32>, u32>;
using LinkFields = std::tuple<u32, u32, bool, bool>;
using ChunkFields = std::tuple<u64, u64, u32, u32, u32>;
using FileFields = std::tuple<int, nb::callable, nb::callable>;

Isa isa_for(bool portable) { return portable ? Isa::portable : best_isa(); }

Span span_of(const nb::bytes& bytes) {
  const u8* start = static_cast<const u8*>(bytes.data());
  return Span{start, start + bytes.size()};
}

nb::bytes bytes_of(Span span) { return nb::bytes(span.at, span.size()); }

std::vector<std::string> strings_of(const Texts& texts) {
  std::vector<std::string> strings;
  for (const nb::bytes& text : texts) strings.emplace_back(text.c_str(), text.size());
  return strings;
}

MemberTable table_of(const Slots& slots, u64 shift) {
  return MemberTable{reinterpret_cast<const u64*>(slots.data()), slots.size(), shift};
}

TextSet text_set_of(const TextSetFields& fields) {
  const auto& [slots, shift, member_in_slot, offsets, bytes] = fields;
  return TextSet{table_of(slots, shift), reinterpret_cast<const i64*>(member_in_slot.data()),
                 reinterpret_cast<const i64*>(offsets.data()), bytes.data()};
}

// A plan, with the memory that it points into.
struct Column {
  ColumnPlan plan{};
  std::vector<u64> allow;
  Slots slots;
  TextSetFields texts;

  Column(LeafFields leaf, u32 meaning, u32 kind, u32 refused_levels,
         const std::vector<std::pair<u32, u32>>& lengths, const std::vector<LinkFields>& links,
         std::optional<std::pair<u32, u32>> fork, std::optional<u32> most_dictionary_entries) {
    const auto& [index, physical, width, element_levels, value_level] = leaf;
    if (value_level > max_level || lengths.size() != element_levels.size())
      throw std::invalid_argument("not a leaf");
    plan.leaf = Leaf{index, Physical(physical), width, element_levels, value_level};
    plan.meaning = Meaning(meaning);
    plan.kind = Kind(kind);
    plan.refused_levels = refused_levels;
    for (const auto& [shortest, longest] : lengths) plan.lengths.push_back(LengthRange{shortest, longest});
    for (const auto& [other, link_kind, include_last, allow_empty] : links)
      plan.links.push_back(Link{other, LinkKind(link_kind), include_last, allow_empty});
    if ((plan.follows_sibling = fork.has_value())) plan.fork = Fork{fork->first, fork->second};
    if (most_dictionary_entries) plan.as_dictionary = DictionaryLimit{true, *most_dictionary_entries};
  }

  void test_numbers(u64 low, u64 high, bool whole, bool accepts_nan, std::vector<u64> allowed,
                    std::optional<std::pair<Slots, u64>> members) {
    allow = std::move(allowed);
    plan.tests_values = true;
    plan.values = ValueTest{low, high, whole, accepts_nan, allow.data(), allow.size(), {}};
    if (members) plan.values.members = table_of(slots = members->first, members->second);
  }

  void test_texts(TextSetFields members, const Texts& allowed) {
    plan.tests_values = true;
    plan.texts = TextTest{text_set_of(texts = members), strings_of(allowed)};
  }

  void test_padding(u64 number, nb::bytes text, u32 side, u32 least_ids) {
    plan.has_padding = true;
    plan.padding = number;
    plan.padding_text = std::string(text.c_str(), text.size());
    plan.side = Side(side);
    plan.least_ids = least_ids;
  }

  void test_tokens(u32 kind, u32 ids, std::optional<u32> mask, i32 token, i32 number, bool flag) {
    plan.token_tests.push_back(TokenTest{TokenRule(kind), ids, mask, token, number, flag});
  }

  void count(std::vector<u64> numbers, const Texts& strings, bool is_summed) {
    plan.matched = std::move(numbers);
    plan.matched_texts = strings_of(strings);
    plan.is_summed = is_summed;
    plan.has_gates = true;
  }
};

// An outcome, with the column whose plan its trail points to.
struct Screened : ChunkOutcome {
  nb::object column;
};

struct ThreadBuffers {
  Buffers screen;
  CutBuffers cut;
  ThinBuffers thin;
};

std::vector<Screened> screen_group(const std::vector<const Column*>& columns,
                                   const std::vector<ChunkFields>& places, const FileFields& file,
                                   ThreadBuffers& buffers, u64 read_size, u64 waiting_rows,
                                   u32 most_candidates, u64 kept_bytes, bool portable) {
  if (columns.size() != places.size()) throw std::invalid_argument("each column needs one chunk");
  std::vector<Chunk> chunks;
  for (u64 i = 0; i < columns.size(); ++i) {
    const auto [start, end, entries, rows, codec] = places[i];
    if (!columns[i] || start > end || !entries || entries > max_chunk_entries)
      throw std::invalid_argument("not a chunk");
    chunks.push_back(Chunk{&columns[i]->plan, start, end, entries, rows, Codec(codec)});
  }
  PythonInput input = std::make_from_tuple<PythonInput>(file);
  std::vector<ChunkOutcome> outcomes;
  {
    nb::gil_scoped_release no_gil;
    const Settings settings{isa_for(portable), read_size, waiting_rows, most_candidates, kept_bytes};
    outcomes = GroupScreen(settings, chunks, input, buffers.screen).run();
  }
  std::vector<Screened> results;
  for (u64 i = 0; i < outcomes.size(); ++i)
    results.push_back(Screened{std::move(outcomes[i]), nb::find(*columns[i])});
  return results;
}

auto counts_of(const ChunkOutcome& chunk) {
  std::vector<std::tuple<i64, u64, i32>> terms;
  for (const Term& term : chunk.counts.total.terms()) terms.emplace_back(term.high, term.low, term.exponent);
  return std::make_tuple(chunk.counts.values, chunk.counts.matches, chunk.counts.total.finite, terms);
}

// Its rows, the items of each column, and the counts of those that have a gate.
using ClearedGroup = std::tuple<u32, std::vector<u32>, std::vector<decltype(counts_of(ChunkOutcome{}))>>;

ClearedGroup summary_of(const std::vector<ChunkOutcome>& chunks) {
  ClearedGroup group;
  auto& [rows, items, counts] = group;
  for (const ChunkOutcome& chunk : chunks) {
    rows = chunk.trail.chunk.rows;
    items.push_back(chunk.items);
    if (chunk.trail.chunk.plan->has_gates) counts.push_back(counts_of(chunk));
  }
  return group;
}

std::vector<std::vector<ClearedGroup>> clear_files(const std::vector<const Column*>& columns,
                                                   nb::bytes footer, u32 leaves, const Texts& paths,
                                                   const std::vector<u64>& sizes, const FileFields& file,
                                                   ThreadBuffers& buffers, u64 read_size, u64 waiting_rows,
                                                   bool portable) {
  if (paths.size() != sizes.size()) throw std::invalid_argument("each file needs one size");
  std::vector<const ColumnPlan*> plans;
  for (const Column* column : columns) {
    if (!column || column->plan.leaf.index >= leaves ||
        (!plans.empty() && column->plan.leaf.index <= plans.back()->leaf.index))
      throw std::invalid_argument("the columns must be ascending leaves");
    plans.push_back(&column->plan);
  }
  const std::vector<std::string> names = strings_of(paths);
  const std::optional<FooterFrame> frame = FooterFrame::of(span_of(footer), leaves);
  PythonInput codecs = std::make_from_tuple<PythonInput>(file);
  const Settings settings{isa_for(portable), read_size, waiting_rows};
  std::vector<std::vector<ClearedGroup>> files(names.size());

  nb::gil_scoped_release no_gil;
  for (u64 i = 0; frame && i < names.size(); ++i) {
    LocalFile local(names[i], codecs);
    if (!local.has_size(sizes[i])) continue;
    for (const auto& group : clear_file(settings, *frame, plans, local, sizes[i], buffers.screen))
      files[i].push_back(summary_of(group));
  }
  return files;
}

const Trail& trail_with(const Screened* chunk, const Array<const u32>& rows) {
  const u32 *first = rows.data(), *end = first + rows.size();
  if (first == end || std::adjacent_find(first, end, std::greater_equal<u32>()) != end)
    throw std::invalid_argument("the rows must ascend");
  if (!chunk || chunk->verdict != Verdict::clear || end[-1] >= chunk->trail.chunk.rows)
    throw std::invalid_argument("the chunk has no such rows");
  return chunk->trail;
}

std::optional<nb::bytes> cut(const std::vector<const Screened*>& chunks, Array<const u32> rows,
                             const std::tuple<nb::bytes, nb::bytes, u32>& footer, const FileFields& file,
                             ThreadBuffers& buffers, u64 most_bytes, bool portable) {
  std::vector<const Trail*> trails;
  for (const Screened* chunk : chunks) trails.push_back(&trail_with(chunk, rows));
  const auto& [schema, key_values, leaves] = footer;
  const Outline outline{span_of(schema), span_of(key_values), leaves};
  PythonInput input = std::make_from_tuple<PythonInput>(file);
  std::vector<u8> content;
  {
    nb::gil_scoped_release no_gil;
    content = cut_rows(isa_for(portable), trails, rows.data(), u32(rows.size()), outline, most_bytes, input,
                       buffers.cut);
  }
  if (content.empty()) return std::nullopt;
  return nb::bytes(content.data(), content.size());
}

nb::object thin(const Screened* chunk, Array<const u32> rows, u32 order, const FileFields& file,
                nb::callable compress, nb::callable write, ThreadBuffers& buffers, bool portable) {
  const Trail& trail = trail_with(chunk, rows);
  if (!can_be_thinned(trail) || !Bounds::fits(Order(order), trail.chunk.plan->leaf))
    throw std::invalid_argument("the chunk cannot be thinned so");
  PythonInput input = std::make_from_tuple<PythonInput>(file);
  PythonOutput output(compress, write);
  ThinChunk thin{Bounds(Order(order))};
  bool is_whole;
  {
    nb::gil_scoped_release no_gil;
    is_whole = ChunkThinner(isa_for(portable), trail, rows.data(), rows.data() + rows.size(), input, output,
                            buffers.thin, thin)
                   .run();
  }
  if (!is_whole) return nb::none();
  const auto bound = [](const std::optional<std::string>& bytes) {
    return bytes ? std::optional(bytes_of(datacheck::span_of(*bytes))) : std::nullopt;
  };
  return nb::make_tuple(thin.rows, thin.entries, thin.values, thin.expanded_bytes, thin.stored_bytes,
                        thin.dictionary_bytes, thin.encodings, bound(thin.bounds.least),
                        bound(thin.bounds.greatest), thin.bounds.has_nan);
}

u64 fill_members(Slots keys, u64 shift, Array<std::uint64_t> slots) {
  if (shift > 63 || ~0ull >> shift >= slots.size()) throw std::invalid_argument("too few slots");
  nb::gil_scoped_release no_gil;
  return fill_member_table(reinterpret_cast<const u64*>(keys.data()), keys.size(), shift,
                           reinterpret_cast<u64*>(slots.data()), slots.size());
}

template <class Offset>
void find_texts(const TextSetFields& members, Array<const Offset> offsets, Array<const u8> bytes,
                Array<bool> found) {
  const Offset *starts = offsets.data(), *end = starts + offsets.size();
  if (offsets.size() != found.size() + 1 || starts[0] < 0 || u64(end[-1]) > bytes.size() ||
      !std::is_sorted(starts, end))
    throw std::invalid_argument("these offsets do not split the bytes");
  const TextSet set = text_set_of(members);
  nb::gil_scoped_release no_gil;
  std::fill_n(found.data(), found.size(), true);
  set.find_strangers(
      found.size(), [=, text = bytes.data()](u64 i) { return Span{text + starts[i], text + starts[i + 1]}; },
      [flags = found.data()](u64 i) { flags[i] = false; });
}

std::optional<std::tuple<std::vector<u32>, nb::bytes, nb::bytes>> walk_footer(nb::bytearray footer,
                                                                              u32 leaves) {
  const u8* start = static_cast<const u8*>(footer.data());
  FooterWalk walk(Span{start, start + footer.size()}, leaves);
  if (!walk.run()) return std::nullopt;
  return std::make_tuple(walk.shortest_bounds, bytes_of(walk.schema), bytes_of(walk.key_values));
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
  nb::class_<ThreadBuffers>(module, "Buffers").def(nb::init<>());
  nb::class_<Column>(module, "Column")
      .def(nb::init<LeafFields, u32, u32, u32, const std::vector<std::pair<u32, u32>>&,
                    const std::vector<LinkFields>&, std::optional<std::pair<u32, u32>>, std::optional<u32>>(),
           nb::kw_only(), "leaf"_a, "meaning"_a, "kind"_a, "refused_levels"_a, "lengths"_a, "links"_a,
           "fork"_a.none(), "most_dictionary_entries"_a.none())
      .def("test_numbers", &Column::test_numbers, "low"_a, "high"_a, "whole"_a, "accepts_nan"_a, "allow"_a,
           "members"_a.none())
      .def("test_texts", &Column::test_texts, "members"_a, "allow"_a)
      .def("test_padding", &Column::test_padding, "number"_a, "text"_a, "side"_a, "least_ids"_a)
      .def("test_tokens", &Column::test_tokens, "kind"_a, "ids"_a, "mask"_a.none(), "token"_a, "number"_a,
           "flag"_a)
      .def("count", &Column::count, "numbers"_a, "texts"_a, "is_summed"_a);
  nb::class_<Screened>(module, "Screened")
      .def_prop_ro("verdict", [](const Screened& chunk) { return u32(chunk.verdict); })
      .def_prop_ro("can_be_thinned", [](const Screened& chunk) { return can_be_thinned(chunk.trail); })
      .def_prop_ro("items", [](const Screened& chunk) { return chunk.items; })
      .def_prop_ro("candidates",
                   [](const Screened& chunk) {
                     return nb::bytes(chunk.candidates.data(), 4 * chunk.candidates.size());
                   })
      .def_prop_ro("counts", [](const Screened& chunk) { return counts_of(chunk); });
  module.def("screen_group", screen_group, "columns"_a, "chunks"_a, "file"_a, "buffers"_a, "read_size"_a,
             "waiting_rows"_a, "most_candidates"_a, "kept_bytes"_a, "portable"_a);
  module.def("clear_files", clear_files, "columns"_a, "footer"_a, "leaves"_a, "paths"_a, "sizes"_a, "file"_a,
             "buffers"_a, "read_size"_a, "waiting_rows"_a, "portable"_a);
  module.def("cut", cut, "chunks"_a, "rows"_a, "outline"_a, "file"_a, "buffers"_a, "most_bytes"_a,
             "portable"_a);
  module.def("thin", thin, "chunk"_a, "rows"_a, "order"_a, "file"_a, "compress"_a, "write"_a, "buffers"_a,
             "portable"_a);
  module.def("walk_footer", walk_footer, "footer"_a, "leaves"_a);
  module.def("fill_members", fill_members, "keys"_a, "shift"_a, "slots"_a.noconvert());
  module.def("find_texts", find_texts<std::int32_t>, "members"_a, "offsets"_a.noconvert(), "content"_a,
             "found"_a.noconvert());
  module.def("find_texts", find_texts<std::int64_t>, "members"_a, "offsets"_a.noconvert(), "content"_a,
             "found"_a.noconvert());
  module.def("unsnappy", unsnappy_bytes, "stored"_a, "size"_a, "portable"_a);
  module.def(
      "crc32", [](nb::bytes bytes, bool portable) { return checksum(isa_for(portable), span_of(bytes)); },
      "content"_a, "portable"_a);
}
