// A block reads a page's two streams of levels in step, and each thread gets up to 32 neighbouring entries.
#pragma once

#include "levels.h"
#include "runs.cuh"

namespace datacheck {

// Each field has a bit for each of one thread's entries.
struct Entries {
  u32 all;
  u32 starts;     // of rows
  u32 null_rows;
  u32 items;      // all but null and empty lists
  u32 values;     // items that are not null
  u32 malformed;  // not 0 if a level is higher than the column allows
};

// The bits at even places, moved together.
__device__ inline u32 even_bits(u64 bits) {
  bits &= 0x5555555555555555;
  bits = (bits | bits >> 1) & 0x3333333333333333;
  bits = (bits | bits >> 2) & 0x0F0F0F0F0F0F0F0F;
  bits = (bits | bits >> 4) & 0x00FF00FF00FF00FF;
  bits = (bits | bits >> 8) & 0x0000FFFF0000FFFF;
  return u32(bits | bits >> 16);
}

// The low and the high bit of each of up to 32 levels.
struct LevelBits {
  u32 low, high;
  bool too_wide;

  __device__ u32 at_least(u32 level) const {
    return level == 0 ? ~0u : level == 1 ? low | high : level == 2 ? high : level == 3 ? low & high : 0;
  }
};

// The stream's width is 1 or 2, and the share is not empty.
__device__ __noinline__ LevelBits read_levels(RunStream stream, Share share) {
  const u32 width = stream.format.width, each_level = width == 1 ? ~0u : 0x55555555;
  RunCursor cursor(stream);
  cursor.seek(share.start);
  u64 levels = 0;
  bool too_wide = false;
#pragma unroll 1
  for (u32 entry = share.start, count; entry < share.stop; entry += count) {
    cursor.reach(entry);
    count = lesser(lesser(cursor.end_item, share.stop) - entry, width == 1 ? 32u : 16u);
    u32 bits;
    if (cursor.record.is_packed) {
      bits = cursor.packed_from(entry);
    } else {
      too_wide |= cursor.repeated() >> width;
      bits = cursor.repeated() * each_level;
    }
    levels |= u64(bits & mask_of(count * width)) << (entry - share.start) * width;
  }
  if (width == 1) return {u32(levels), 0, too_wide};
  return {even_bits(levels), even_bits(levels >> 1), too_wide};
}

class LevelWalk {
 public:
  __device__ LevelWalk(const Sections& sections, Nesting nesting, u32 entries, Signposts (&posts)[2])
      : repetitions_(stream_of(sections.repetitions, posts[0])),
        definitions_(stream_of(sections.definitions, posts[1])),
        nesting_(nesting),
        entries_(entries) {}

  __device__ bool is_finished() const { return done_ == entries_; }

  // Whether this thread got the first of the page's entries, or the last of those so far.
  __device__ bool has_first() const { return !share_.start && !share_.is_empty(); }
  __device__ bool has_last() const { return share_.stop == done_ && !share_.is_empty(); }

  // Share out the next entries. False once all are done, or if a stream ends before that.
  __device__ __forceinline__ bool next(Entries& mine, Scratch& scratch) {
    if (is_finished()) return false;
    u32 stop = lesser(done_ + 32 * blockDim.x, entries_);
    if (nesting_.is_list) {
      if (!repetitions_.cover(done_, scratch)) return false;
      stop = lesser(stop, repetitions_.indexed.items);
    }
    if (nesting_.value_level()) {
      if (!definitions_.cover(done_, scratch)) return false;
      stop = lesser(stop, definitions_.indexed.items);
    }
    share_ = share_of(done_, stop);
    done_ = stop;

    LevelBits repetition{}, definition{};
    if (!share_.is_empty() && nesting_.is_list) repetition = read_levels(repetitions_, share_);
    if (!share_.is_empty() && nesting_.value_level()) definition = read_levels(definitions_, share_);
    mine.all = mask_of(share_.stop - share_.start);
    mine.starts = mine.all & ~repetition.low;
    mine.null_rows = mine.all & ~definition.at_least(nesting_.optional_rows);
    mine.items = mine.all & definition.at_least(nesting_.element_level());
    mine.values = mine.all & definition.at_least(nesting_.value_level());
    mine.malformed = definition.at_least(nesting_.value_level() + 1) | repetition.too_wide | definition.too_wide;
    return true;
  }

 private:
  RunStream repetitions_, definitions_;
  Nesting nesting_;
  u32 entries_, done_ = 0;
  Share share_{};
};

// What the levels of one page say.
struct Census {
  u32 rows, items, values;
  bool has_null_rows;
  bool continues;    // its first entry goes on with a row of the page before
  bool ends_hollow;  // its last entry is a null or an empty list
};

// False if the levels are malformed. They are if a null or an empty list has a second entry.
__device__ __forceinline__ bool take_census(LevelWalk levels, Nesting nesting, Census& census, Scratch& scratch) {
  // Whether the entry before each thread's first is hollow, and the same for the first entry of the next step.
  __shared__ bool follows_hollow[most_threads + 1], ends_hollow;
  u32 rows = 0, items = 0, values = 0, malformed = 0;
  bool has_null_rows = false, continues = false;
  census.ends_hollow = false;
  for (Entries mine; levels.next(mine, scratch);) {
    rows += __popc(mine.starts);
    items += __popc(mine.items);
    values += __popc(mine.values);
    malformed |= mine.malformed;
    has_null_rows |= mine.null_rows != 0;
    if (!nesting.is_list) continue;

    continues |= levels.has_first() && !(mine.starts & 1);
    const u32 hollow = mine.all & ~mine.items, last_entry = mine.all ^ mine.all >> 1;
    follows_hollow[threadIdx.x + 1] = hollow & last_entry;
    if (levels.has_last()) ends_hollow = hollow & last_entry;
    __syncthreads();
    const u32 after_hollow = hollow << 1 | (threadIdx.x ? follows_hollow[threadIdx.x] : census.ends_hollow);
    malformed |= (hollow | after_hollow) & mine.all & ~mine.starts;
    census.ends_hollow = ends_hollow;
    __syncthreads();
  }

  census.rows = block_sums(rows).all;
  census.items = block_sums(items).all;
  census.values = block_sums(values).all;
  census.has_null_rows = block_any(has_null_rows);
  census.continues = block_any(continues);
  return !block_any(malformed) && levels.is_finished();
}

}  // namespace datacheck
