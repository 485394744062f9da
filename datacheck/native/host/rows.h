// The rules that concern whole rows: lengths, padding, offsets, and what one column says of another.
#pragma once

#include <vector>

#include "bitmaps.h"
#include "plain.h"
#include "plan.h"

namespace datacheck {

// A page is laid out row by row only up to these sizes, which bound the memory that a header can claim.
constexpr u32 max_page_rows = 1 << 22;
constexpr u32 max_ordered_values = 1 << 24;

// A row tells a link a length, or with this bit a least length. So a null, which abstains, is this bit alone.
constexpr u32 or_more = 1u << 31;

// For each row that only one side of a link has reached so far, what that side said.
struct LinkState {
  std::vector<u32> wanted;
  std::vector<u32> actual;

  // Compare, exactly, the rows that both sides have reached, and forget them.
  bool settle(Isa isa) {
    const u64 rows = lesser(wanted.size(), actual.size());
    const bool agree = vectorized(isa, [rows, wants = wanted.data(), lengths = actual.data()] {
      u32 differ = 0;
      for (u64 i = 0; i < rows; ++i) {
        const u32 want = wants[i], length = lengths[i];
        differ |= (length != or_more) & (length != want) & ((want < or_more) | (length < want - or_more));
      }
      return !differ;
    });
    wanted.erase(wanted.begin(), wanted.begin() + rows);
    actual.erase(actual.begin(), actual.begin() + rows);
    return agree;
  }
};

// A data page, as far as row rules need it.
struct PageContents {
  const PageHeader& header;
  Sections sections;
  Census census;
  const u64* padding = nullptr;  // marks values
  u32* numbers = nullptr;        // the values as lengths or offsets, with a free place before the first
};

struct RowBuffers {
  Buffer<u64> starts, marks;
  Buffer<u32> entry_cuts, value_cuts, running, spare, lengths, totals, demands;
};

inline void append(std::vector<u32>& queue, const u32* rows, u32 count) {
  queue.insert(queue.end(), rows, rows + count);
}

// A scalar column that holds the lengths of other columns' lists.
inline Verdict tell_scalar_lengths(Isa isa, const PageContents& page, std::vector<LinkState>& links,
                                   RowBuffers& buffers) {
  const u32 rows = page.header.entries;
  const u32* lengths = page.numbers;
  if (rows > max_page_rows) return Verdict::too_large;
  if (page.census.null_rows) {
    const u64* nulls = levels_below(isa, page.sections.definitions, 1, buffers.marks);
    if (!nulls) return Verdict::malformed;
    u32* spread = buffers.demands.fresh(rows);
    for (u32 row = 0; row < rows; ++row) spread[row] = nulls[row / 64] >> row % 64 & 1 ? or_more : *lengths++;
    lengths = spread;
  }
  for (LinkState& link : links) append(link.wanted, lengths, rows);
  return Verdict::clear;
}

// Follows the rows of a list column from page to page.
//
// The n rows that start in a page cut it into n + 1 parts, so n + 2 *cuts* bound them. The first part ends
// the row that the page before left open, and the last is left open in turn: a page closes n rows. The very
// first row to be closed is thus a phantom, which must be empty and is dropped.
class ListRows {
 public:
  ListRows(Isa isa, const ColumnPlan& plan, RowBuffers& buffers)
      : isa_(isa), plan_(plan), buffers_(buffers) {}

  u32 rows() const { return rows_; }

  // `links` are the column's own, and `dependents` those of other columns to it.
  Verdict add(const PageContents& page, std::vector<LinkState>& links,
              const std::vector<LinkState*>& dependents) {
    if (Verdict verdict = cut_into_rows(page); verdict != Verdict::clear) return verdict;
    if (!measure(page)) return Verdict::malformed;
    if (!lengths_fit()) return Verdict::length;
    if (plan_.has_padding && !(padding_on_its_side(page) && enough_ids(page))) return Verdict::padding;

    const u32 count = closed_ - phantoms_;
    for (LinkState* link : dependents) append(link->actual, lengths_ + phantoms_, count);
    if (page.numbers) page.numbers[-1] = last_number_;
    for (u64 i = 0; i < links.size(); ++i) {
      const Link& link = plan_.links[i];
      const u32* demands = link.kind == LinkKind::same_length ? lengths_
                           : link.kind == LinkKind::sum       ? sums(page, open_sums_[i])
                                                              : offset_demands(page, link);
      if (!demands) return link.kind == LinkKind::sum ? Verdict::mismatch : Verdict::offsets;
      append(links[i].wanted, demands + phantoms_, count);
    }
    if (page.numbers) last_number_ = (page.numbers - 1)[page.census.values];
    return Verdict::clear;
  }

 private:
  // A page without entries stands for the end of the chunk, and closes the last row.
  Verdict cut_into_rows(const PageContents& page) {
    const u32 entries = page.header.entries;
    starts_ = levels_below(isa_, page.sections.repetitions, 1, buffers_.starts);
    if (!starts_) return Verdict::malformed;
    closed_ = entries ? count_marks(isa_, starts_, entries) : 1;
    if (closed_ > max_page_rows) return Verdict::too_large;
    const bool starts_with_row = starts_[0] & 1, is_v2 = page.header.type == PageType::data_v2;
    if ((!starts_with_row && (!rows_ || is_v2)) || (is_v2 && page.header.rows != closed_))
      return Verdict::malformed;
    phantoms_ = !rows_;
    if (entries) rows_ += closed_;

    u32* cuts = buffers_.entry_cuts.fresh(closed_ + 2 + spare_places);
    cuts[0] = cuts[1] = 0;
    list_marks(isa_, starts_, entries, cuts + 1);
    cuts[closed_ + 1] = entries;
    entry_cuts_ = value_cuts_ = cuts;
    return Verdict::clear;
  }

  // From some count's running total at each cut, its total in each closed row.
  u32* per_row(const u32* running, u32& open, Buffer<u32>& buffer) const {
    u32* totals = buffer.fresh(closed_ + 1);
    vectorized(isa_, [=, parts = u64(closed_) + 1] {
      for (u64 i = 0; i < parts; ++i) totals[i] = running[i + 1] - running[i];
    });
    totals[0] += open;
    open = totals[closed_];
    return totals;
  }

  // The running total of the entries whose definition level is below `level`, of which there are `count`.
  u32* running_below(const PageContents& page, u32 level, u32 count, Buffer<u32>& buffer) const {
    u32* running = buffer.fresh(closed_ + 2);
    const u64* marks = count ? levels_below(isa_, page.sections.definitions, level, buffers_.marks) : nullptr;
    if (marks)
      count_before(isa_, marks, page.header.entries, entry_cuts_, closed_ + 2, buffers_.spare, running);
    else
      std::fill_n(running, closed_ + 2, 0);
    return running;
  }

  // Find each closed row's length. A *hollow* entry is a null or empty list, and must be its row's only one.
  bool measure(const PageContents& page) {
    const Census& census = page.census;
    const u32 closed = closed_, hollow_rows = census.null_rows + census.empty_lists;
    u32* lengths = lengths_ = per_row(entry_cuts_, open_entries_, buffers_.lengths);
    if (hollow_rows || open_hollow_) {
      const u32* running = running_below(page, plan_.nesting.element_level(), hollow_rows, buffers_.running);
      const u32* hollow = per_row(running, open_hollow_, buffers_.totals);
      const bool crowded = vectorized(isa_, [=] {
        u32 any = 0;
        for (u64 i = 0; i < closed; ++i) {
          any |= (hollow[i] != 0) & (lengths[i] != 1);
          lengths[i] -= hollow[i];
        }
        return any;
      });
      if (crowded) return false;
    }
    if (census.null_rows || open_null_) {
      const u32* null =
          per_row(running_below(page, 1, census.null_rows, buffers_.running), open_null_, buffers_.totals);
      for (u32 i = 0; i < closed; ++i) lengths[i] |= null[i] * or_more;
    }
    if (const u32 absent = page.header.entries - census.values; absent && (page.padding || page.numbers)) {
      u32* cuts = running_below(page, plan_.nesting.value_level(), absent, buffers_.value_cuts);
      for (u32 i = 0; i < closed + 2; ++i) cuts[i] = entry_cuts_[i] - cuts[i];
      value_cuts_ = cuts;
    }
    return true;
  }

  template <class Predicate> bool every_row(Predicate holds) const {
    return vectorized(isa_, [holds, first = u64(phantoms_), end = u64(closed_)] {
      u32 fails = 0;
      for (u64 i = first; i < end; ++i) fails |= !holds(i);
      return !fails;
    });
  }

  bool lengths_fit() const {
    return every_row([lengths = lengths_, shortest = plan_.shortest, longest = plan_.longest](u64 i) {
      return (lengths[i] == or_more) | ((shortest <= lengths[i]) & (lengths[i] <= longest));
    });
  }

  bool enough_ids(const PageContents& page) {
    if (!plan_.least_ids) return true;
    u32* running = buffers_.running.fresh(closed_ + 2);
    count_before(isa_, page.padding, page.census.values, value_cuts_, closed_ + 2, buffers_.spare, running);
    const u32* padding = per_row(running, open_padding_, buffers_.totals);
    return every_row(
        [=, lengths = lengths_, least = plan_.least_ids](u64 i) { return lengths[i] - padding[i] >= least; });
  }

  // Call a value *late* if it belongs behind the others: padding on the right, or an id when padding is on
  // the left. Only a row's first value may follow a late one without being late itself.
  bool padding_on_its_side(const PageContents& page) {
    if (plan_.side == Side::any) return true;
    const u32 values = page.census.values;
    const u64* starts = starts_;
    if (value_cuts_ != entry_cuts_) {
      u64* marks = blank_bitmap(buffers_.marks, values);
      for (u32 i = 1; i <= closed_; ++i) marks[value_cuts_[i] / 64] |= 1ull << value_cuts_[i] % 64;
      starts = marks;
    }
    const u64 flip = plan_.side == Side::left ? ~0ull : 0;
    u64 misplaced = 0, carry = ends_late_;
    for (u32 first = 0; first < values; first += 64) {
      const u64 late = page.padding[first / 64] ^ flip;
      misplaced |= (late << 1 | carry) & ~late & ~starts[first / 64] & low_bits(values - first);
      carry = late >> (lesser(64u, values - first) - 1) & 1;
    }
    ends_late_ = carry && !(closed_ && value_cuts_[closed_] == values);
    return !misplaced;
  }

  // Null if the numbers add up to more than any chunk holds.
  const u32* sums(const PageContents& page, u32& open) const {
    u32* running = buffers_.running.fresh(closed_ + 2);
    u64 total = running[0] = 0;
    for (u32 part = 0; part <= closed_; ++part) {
      for (u32 i = value_cuts_[part]; i < value_cuts_[part + 1]; ++i) total += page.numbers[i];
      running[part + 1] = u32(total);
    }
    if (open + total >= no_length) return nullptr;
    u32* demands = per_row(running, open, buffers_.demands);
    for (u32 i = 0; i < closed_; ++i) demands[i] |= lengths_[i] & or_more;
    return demands;
  }

  // Null unless every row's offsets start at 0 and are in order. None of them is null.
  const u32* offset_demands(const PageContents& page, const Link& link) const {
    u32* demands = buffers_.demands.fresh(closed_);
    const u32 step = !link.allow_empty, beyond_last = link.include_last ? 0 : or_more + step;
    const bool in_order = vectorized(isa_, [=, offsets = page.numbers, values = u64(page.census.values),
                                            closed = closed_, cuts = value_cuts_, lengths = lengths_] {
      const u32* previous = offsets - 1;
      u32 falls = 0, firsts = 0;
      for (u64 i = 0; i < values; ++i) falls += offsets[i] < previous[i] + step;
      for (u32 row = 0; row < closed; ++row) {
        // The cut that ends this row starts the next, where a fall to 0 is due.
        const u32 cut = cuts[row + 1], last = previous[cut], filled = cuts[row + 2] > cut;
        firsts |= previous[cut + filled] & -filled;
        falls -= filled & (last + step > 0);
        demands[row] = lengths[row] & ~or_more ? last + beyond_last : lengths[row];
      }
      return !falls && !firsts;
    });
    return in_order ? demands : nullptr;
  }

  Isa isa_;
  const ColumnPlan& plan_;
  RowBuffers& buffers_;
  u32 rows_ = 0;

  // Of the row left open.
  u32 open_entries_ = 0, open_hollow_ = 0, open_null_ = 0, open_padding_ = 0, last_number_ = 0;
  std::vector<u32> open_sums_ = std::vector<u32>(plan_.links.size());
  bool ends_late_ = false;

  // Of the page at hand.
  u32 closed_ = 0, phantoms_ = 0;
  const u64* starts_ = nullptr;
  const u32 *entry_cuts_ = nullptr, *value_cuts_ = nullptr;
  u32* lengths_ = nullptr;
};

}  // namespace datacheck
