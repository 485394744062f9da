// Taking a few rows out of a chunk that the screen has walked. The file may have changed since, so nothing
// that is read again is trusted.
#pragma once

#include <algorithm>
#include <vector>

#include "encodings.h"
#include "pages.h"
#include "small_file.h"
#include "stretches.h"

namespace datacheck {

// Reads single numbers from runs, in ascending order of their places.
class RunCursor {
 public:
  explicit RunCursor(Runs runs) : runs_(runs) {}

  DC_FN bool read(u32 place, u32& number) {
    while (place - first_ >= run_.count) {
      first_ += run_.count;
      if (!runs_.next(run_)) return false;
    }
    const u64 bit = u64(place - first_) * runs_.width;
    number = run_.bits ? u32(bits_at(run_.bits, bit, runs_.width, runs_.bytes.end)) : run_.value;
    return true;
  }

 private:
  Runs runs_;
  Run run_{};
  u32 first_ = 0;
};

struct CutBuffers {
  PageBuffers pages;
  ValueReader values;
  RowStretches stretches;  // of the page at hand
  Buffer<u8> piece;
};

class ChunkCut {
 public:
  // `budget` is about how many bytes the rows of all chunks may still take, once decoded.
  ChunkCut(Isa isa, const Trail& trail, Input& input, PageReader& reader, CutBuffers& buffers, u64& budget)
      : isa_(isa),
        trail_(trail),
        leaf_(trail.chunk.plan->leaf),
        input_(input),
        reader_(reader),
        buffers_(buffers),
        budget_(budget) {}

  // The rows ascend. False if they are too large, or a page is no longer what it was.
  bool run(const u32* rows, const u32* rows_end, SmallChunk& cut) {
    if (!trail_.is_complete()) return false;
    for (const PageNote& note : trail_.pages) {
      rows = std::lower_bound(rows, rows_end, note.first_row);
      const u32* end = std::lower_bound(rows, rows_end, note.end_row);
      if (rows < end && !take_rows(note, rows, end, cut)) return false;
    }
    return write_values(cut);
  }

 private:
  // What was taken: a dictionary index, or else the next `number` bytes of `taken_`.
  struct Pick {
    u32 number;
    bool is_index;
  };

  bool spend(u64 bytes) {
    if (bytes > budget_) return false;
    budget_ -= bytes;
    return true;
  }

  // A value of fixed width is paid for with its entry.
  bool spend_on(Span value) { return leaf_.width || spend(value.size()); }

  bool load_page(const PageNote& note, Page& page) {
    page = note.page;
    u64 offset = note.start;
    return page.is_kept || (reader_.read(trail_.chunk, note.end, offset, page) == Verdict::clear &&
                            page.header.type == note.page.header.type);
  }

  // Whether so many values, or stretches of them, are read sooner one by one than with their whole page.
  static bool is_read_in_pieces(const PageNote& note, u64 pieces) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // whose pages are all small
    constexpr u64 bytes_worth_a_read = 32;
#else
    constexpr u64 bytes_worth_a_read = 1 << 13;
#endif
    return note.plain_at && pieces * bytes_worth_a_read < note.end - note.plain_at;
  }

  // The page as if it ended before its values.
  bool load_levels(const PageNote& note, Page& page) {
    page = note.page;
    const u64 body = note.start + page.header.header_bytes, size = note.plain_at - body;
    u8* levels = buffers_.piece.fresh(size);
    page.raw = levels;
    page.rest = Span{levels + page.header.raw_bytes(), levels + size};
    return !size || input_.read(body, levels, size) == size;
  }

  bool read_piece(const PageNote& note, Stretch values, u8* into) {
    const u64 start = note.plain_at + u64(values.first) * leaf_.width;
    const u64 size = u64(values.end - values.first) * leaf_.width;
    return !size || (start + size <= note.end && input_.read(start, into, size) == size);
  }

  bool take_rows(const PageNote& note, const u32* rows, const u32* rows_end, SmallChunk& cut) {
    Page page;
    Sections sections;
    const bool in_pieces = is_read_in_pieces(note, rows_end - rows);
    if (!(in_pieces ? load_levels(note, page) : load_page(note, page)) ||
        split_page(page.header, leaf_, page.raw, page.rest, sections) != Verdict::clear)
      return false;
    const u32 entries = page.header.entries;
    if (!buffers_.stretches.find_entries(isa_, leaf_, note, sections.repetitions, entries, rows, rows_end))
      return false;
    const u32 taken = buffers_.stretches.size();
    if (!spend(u64(taken) * greater(leaf_.width, 4u))) return false;
    cut.entries += taken;
    if (leaf_.depth() == 1) write_repetitions(cut.repetitions);
    if (leaf_.depth() > 1 && !copy_levels(sections.repetitions, cut.repetitions)) return false;
    u32 values = entries;
    if (leaf_.value_level && !copy_levels(sections.definitions, cut.definitions)) return false;
    if (!buffers_.stretches.find_values(isa_, leaf_, sections.definitions, values)) return false;
    if (in_pieces) return pick_pieces(note);
    return page.header.has_indices() ? pick_indices(sections.values, values)
                                     : pick_values(page.header.encoding, sections.values, values);
  }

  // In a single list, level 0 starts a row and level 1 goes on with it, so the page's levels need no reading.
  void write_repetitions(LevelWriter& writer) const {
    for (const Stretch& stretch : buffers_.stretches.each) {
      const u32 starts_here = stretch.first || !buffers_.stretches.starts_within_a_row;
      if (starts_here) writer.add(0);
      if (const u32 further = stretch.end - stretch.first - starts_here) writer.add(1, further);
    }
  }

  bool copy_levels(Runs levels, LevelWriter& writer) const {
    if (u32 level; is_one_run(levels, level)) {
      writer.add(level, buffers_.stretches.size());
      return true;
    }
    RunCursor cursor(levels);
    for (const Stretch& stretch : buffers_.stretches.each) {
      for (u32 entry = stretch.first, level; entry < stretch.end; ++entry) {
        if (!cursor.read(entry, level)) return false;
        writer.add(level);
      }
    }
    return true;
  }

  bool pick_indices(Span bytes, u32 count) {
    Runs runs;
    if (!open_indices(bytes, count, runs)) return false;
    RunCursor cursor(runs);
    const u64 count_before = picks_.size();
    picks_.resize(count_before + buffers_.stretches.size(), Pick{0, true});
    indices_ += picks_.size() - count_before;
    Pick* pick = picks_.data() + count_before;
    for (const Stretch stretch : buffers_.stretches.each)
      for (u32 value = stretch.first; value < stretch.end; ++value)
        if (!cursor.read(value, pick++->number)) return false;
    return true;
  }

  bool pick_values(Encoding encoding, Span bytes, u32 count) {
    Values values;
    if (buffers_.values.read(isa_, leaf_, encoding, bytes, count, values) != Verdict::clear) return false;
    if (leaf_.is_plain_array()) {
      u8* into = room_for_picks();
      for (const Stretch& stretch : buffers_.stretches.each)
        into = append(into, values.fixed + u64(stretch.first) * leaf_.width,
                      u64(stretch.end - stretch.first) * leaf_.width);
      return true;
    }
    for (const Stretch& stretch : buffers_.stretches.each) {
      for (u32 index = stretch.first; index < stretch.end; ++index) {
        const Span value = values.at(index);
        if (!spend_on(value)) return false;
        taken_.insert(taken_.end(), value.at, value.end);
        picks_.push_back(Pick{u32(value.size()), false});
      }
    }
    return true;
  }

  bool pick_pieces(const PageNote& note) {
    u8* into = room_for_picks();
    for (const Stretch& stretch : buffers_.stretches.each) {
      if (!read_piece(note, stretch, into)) return false;
      into += u64(stretch.end - stretch.first) * leaf_.width;
    }
    return true;
  }

  // For the values of the stretches, which are stored as an array and so make one pick.
  u8* room_for_picks() {
    const u64 size = u64(buffers_.stretches.size()) * leaf_.width;
    picks_.push_back(Pick{u32(size), false});
    taken_.resize(taken_.size() + size);
    return taken_.data() + (taken_.size() - size);
  }

  // Nearly always it is one number, for which a call would take ten times as long.
  DC_FN static u8* append(u8* into, const u8* bytes, u64 size) {
    if (size == 8)
      std::memcpy(into, bytes, 8);
    else if (size == 4)
      std::memcpy(into, bytes, 4);
    else if (size)
      std::memcpy(into, bytes, size);
    return into + size;
  }

  bool load_dictionary(Values& entries) {
    Page page;
    return load_page(trail_.pages[0], page) &&
           buffers_.values.read(isa_, leaf_, Encoding::plain, page.rest, page.header.entries, entries) ==
               Verdict::clear;
  }

  // The dictionary is read last, so that it need not be held while other pages are.
  bool write_values(SmallChunk& cut) {
    const PageNote& first = trail_.pages[0];
    const bool keeps_dictionary = trail_.chunk.plan->as_dictionary.applies;
    const bool in_pieces = is_read_in_pieces(first, indices_);
    if ((indices_ || keeps_dictionary) && first.page.header.type != PageType::dictionary) return false;
    Values dictionary;
    if (keeps_dictionary) return load_dictionary(dictionary) && write_with_dictionary(dictionary, cut);
    if (indices_ && !in_pieces && !load_dictionary(dictionary)) return false;

    u8* entry = buffers_.piece.fresh(in_pieces ? leaf_.width : 0);
    const u8* next = taken_.data();
    u8* array =
        leaf_.is_plain_array() ? cut.room_for_values(taken_.size() + indices_ * leaf_.width) : nullptr;
    const auto add = [&](Span value) {
      if (leaf_.is_plain_array())
        array = append(array, value.at, value.size());
      else
        cut.add_value(value);
    };
    for (const Pick& pick : picks_) {
      if (!pick.is_index) {
        add(Span{next, next + pick.number});
        next += pick.number;
        continue;
      }
      if (pick.number >= (in_pieces ? first.page.header.entries : dictionary.count)) return false;
      if (in_pieces && !read_piece(first, Stretch{pick.number, pick.number + 1}, entry)) return false;
      const Span value = in_pieces ? Span{entry, entry + leaf_.width} : dictionary.at(pick.number);
      if (!spend_on(value)) return false;
      add(value);
    }
    return true;
  }

  // A dictionary array keeps all its entries, as they may be the categories that a repair chooses from.
  bool write_with_dictionary(const Values& dictionary, SmallChunk& cut) {
    for (u32 index = 0; index < dictionary.count; ++index) {
      if (!spend(4 + dictionary.at(index).size())) return false;
      cut.add_value(dictionary.at(index));
    }
    cut.end_dictionary(dictionary.count);
    for (const Pick& pick : picks_) {
      if (!pick.is_index || pick.number >= dictionary.count || !spend(dictionary.at(pick.number).size()))
        return false;
      cut.add_index(pick.number);
    }
    return true;
  }

  Isa isa_;
  const Trail& trail_;
  const Leaf& leaf_;
  Input& input_;
  PageReader& reader_;
  CutBuffers& buffers_;
  u64& budget_;
  std::vector<Pick> picks_;
  std::vector<u8> taken_;
  u64 indices_ = 0;  // among the picks
};

// A Parquet file with these ascending rows of the trails' chunks, which are in the order of their leaves.
// Empty if the rows cannot be cut.
inline std::vector<u8> cut_rows(Isa isa, const std::vector<const Trail*>& trails, const u32* rows, u32 count,
                                const Outline& outline, u64 budget, Input& input, CutBuffers& buffers) {
  PageReader reader(isa, input, buffers.pages, max_page_bytes);
  u64 least_bytes = 0;
  for (const Trail* trail : trails) least_bytes += u64(count) * trail->chunk.plan->leaf.width + 256;
  SmallFile file(outline, count, lesser(least_bytes, budget));
  for (const Trail* trail : trails) {
    SmallChunk chunk(trail->chunk.plan->leaf);
    if (!ChunkCut(isa, *trail, input, reader, buffers, budget).run(rows, rows + count, chunk)) return {};
    file.add(chunk);
  }
  return file.finish();
}

}  // namespace datacheck
