// One column chunk, screened a page at a time.
#pragma once

#include <vector>

#include "indices.h"
#include "pages.h"
#include "plain.h"
#include "rows.h"

namespace datacheck {

// All that one thread reuses. No page leaves anything in it for the next, so the columns share it.
struct Buffers {
  PageBuffers pages;
  RowBuffers rows;
  Buffer<u64> padding;
  Buffer<u32> numbers;
};

class ChunkScreen {
 public:
  std::vector<LinkState> links;        // one for each link of the plan
  std::vector<LinkState*> dependents;  // other columns' links to this one
  Verdict verdict = Verdict::clear;    // so far

  ChunkScreen(Isa isa, const Chunk& chunk, u64 horizon, Buffers& buffers)
      : links(chunk.plan->links.size()),
        isa_(isa),
        chunk_(chunk),
        plan_(*chunk.plan),
        buffers_(buffers),
        list_(isa, plan_, buffers.rows),
        horizon_(horizon),
        offset_(chunk.start) {}

  bool running() const { return verdict == Verdict::clear && entries_ < chunk_.entries; }
  u32 rows() const { return plan_.nesting.is_list ? list_.rows() : entries_; }
  u32 items() const { return items_; }

  void step(PageReader& reader) {
    Page page;
    verdict = reader.read(chunk_, horizon_, offset_, page);
    if (verdict == Verdict::clear)
      verdict = page.header.type == PageType::dictionary ? take_dictionary(page) : take_data(page);
    if (verdict == Verdict::clear && entries_ == chunk_.entries) verdict = finish();
  }

 private:
  bool holds(Span values, u32 count) const { return values.size() / size_of(plan_.kind) >= count; }

  const u64* mark_padding(const u8* values, u32 count) {
    return with_type(plan_.kind, [&](auto zero) {
      return mark_equal(isa_, values, count, parameter<decltype(zero)>(plan_.padding), buffers_.padding);
    });
  }

  // The dictionary is checked once, in place of every row that uses it.
  Verdict take_dictionary(const Page& page) {
    const u32 size = dictionary_size_ = page.header.entries;
    if (has_dictionary_ || entries_ || !holds(page.rest, size)) return Verdict::malformed;
    has_dictionary_ = true;
    if (!all_accepted(isa_, plan_.kind, plan_.values, page.rest.at, size)) return Verdict::value;
    if (plan_.has_padding) {
      const u64* marks = mark_padding(page.rest.at, size);
      if (count_marks(isa_, marks, size) > 1) return Verdict::padding;
      for (u32 word = 0; word < words_for(size); ++word)
        if (marks[word]) padding_index_ = 64 * word + lowest_one(marks[word]);
    }
    if (plan_.describes_lengths()) {
      if (size > max_ordered_values) return Verdict::too_large;
      read_lengths(isa_, plan_.kind, page.rest.at, size, dictionary_lengths_.fresh(size));
    }
    return Verdict::clear;
  }

  Verdict take_data(const Page& page) {
    const PageHeader& header = page.header;
    if (header.entries > chunk_.entries - entries_) return Verdict::malformed;
    PageContents contents{header, {}, {}};
    const Census& census = contents.census;
    if (Verdict found = split_page(header, plan_.nesting, page.raw, page.rest, contents.sections);
        found != Verdict::clear)
      return found;
    const bool counted = vectorized(isa_, [&] {
      return take_census(contents.sections.definitions, plan_.nesting, header.entries, contents.census);
    });
    if (!counted || (header.type == PageType::data_v2 && header.nulls != header.entries - census.values))
      return Verdict::malformed;
    if ((census.null_rows && !plan_.accepts_null_rows) ||
        (census.null_elements && !plan_.accepts_null_elements))
      return Verdict::null;
    if (Verdict found = take_values(contents); found != Verdict::clear) return found;

    entries_ += header.entries;
    items_ += plan_.nesting.is_list ? census.values + census.null_elements : header.entries;
    if (plan_.nesting.is_list) return list_.add(contents, links, dependents);
    return links.empty() ? Verdict::clear : tell_scalar_lengths(isa_, contents, links, buffers_.rows);
  }

  Verdict take_values(PageContents& page) {
    const u32 count = page.census.values;
    const bool describes_lengths = plan_.describes_lengths(),
               in_order = describes_lengths || plan_.has_padding;
    if (in_order && count > max_ordered_values) return Verdict::too_large;
    u32* numbers = in_order ? buffers_.numbers.fresh(count + 1) + 1 : nullptr;

    if (page.header.has_indices()) {
      Runs indices;
      if (!has_dictionary_ || !open_indices(page.sections.values, count, indices)) return Verdict::malformed;
      if (!in_order)
        return indices_below(isa_, indices, dictionary_size_) ? Verdict::clear : Verdict::malformed;
      if (!unpack(isa_, indices, numbers) || (count && largest_of(isa_, numbers, count) >= dictionary_size_))
        return Verdict::malformed;
      if (plan_.has_padding)
        page.padding =
            mark_equal(isa_, reinterpret_cast<const u8*>(numbers), count, padding_index_, buffers_.padding);
      if (describes_lengths)
        for (u32 i = 0; i < count; ++i) numbers[i] = dictionary_lengths_.data()[numbers[i]];
    } else {
      const u8* values = page.sections.values.at;
      if (!holds(page.sections.values, count)) return Verdict::malformed;
      if (!all_accepted(isa_, plan_.kind, plan_.values, values, count)) return Verdict::value;
      if (plan_.has_padding) page.padding = mark_padding(values, count);
      if (describes_lengths) read_lengths(isa_, plan_.kind, values, count, numbers);
    }
    if (!describes_lengths) return Verdict::clear;
    page.numbers = numbers;
    return largest_of(isa_, numbers, count) < no_length ? Verdict::clear : Verdict::value;
  }

  Verdict finish() {
    if (rows() != chunk_.rows) return Verdict::malformed;
    if (!plan_.nesting.is_list) return Verdict::clear;
    const PageHeader header{};
    const u64 no_marks[2] = {};
    u32 no_numbers[1];
    const Runs no_runs{Span{}, 1, 0};
    return list_.add(PageContents{header, {no_runs, no_runs, {}}, {}, no_marks, no_numbers + 1}, links,
                     dependents);
  }

  Isa isa_;
  const Chunk& chunk_;
  const ColumnPlan& plan_;
  Buffers& buffers_;
  ListRows list_;
  u64 horizon_;
  u64 offset_;
  u32 entries_ = 0, items_ = 0;

  bool has_dictionary_ = false;
  u32 dictionary_size_ = 0;
  u32 padding_index_ = ~0u;
  Buffer<u32> dictionary_lengths_;
};

}  // namespace datacheck
