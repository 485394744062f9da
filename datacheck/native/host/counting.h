// Counting numbers into bins, and counting how often each distinct one occurs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

#include "../bins.h"
#include "isa.h"

namespace datacheck {

using Count = std::int64_t;

template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                std::conditional_t<std::is_signed_v<T>, i64, u64>>;

// Neighbouring values go to different copies of a counter, so that a frequent one does not wait for itself.
template <u64 copies, class T>
u64 count_into(const T* values, u64 count, const Bins bins, Count* counts, T* outside) {
  static const Isa isa = best_isa();
  constexpr u64 block = 512;
  std::vector<u32> table((bins.size + 1) * copies);
  u32* counters = table.data();
  u64 missed = 0;
  for (u64 start = 0; start < count; start += block) {
    const u64 size = lesser(block, count - start);
    const T* part = values + start;
    u32 places[block];
    const bool any_outside = vectorized(isa, [=, &places] {
      u32 highest = 0;
      for (u64 at = 0; at < size; ++at)
        highest = std::max(highest, places[at] = u32(bins.of(Wide<T>(part[at]))));
      return highest == bins.size;
    });
    std::fill(places + size, places + block, bins.size);
    for (u64 at = 0; at < block; at += copies)
      for (u64 copy = 0; copy < copies; ++copy) ++counters[places[at + copy] * copies + copy];
    for (u64 at = 0; any_outside && at < size; ++at) {
      outside[missed] = part[at];
      missed += places[at] == bins.size;
    }
  }
  for (u64 counter = 0; counter < bins.size * copies; ++counter)
    counts[counter / copies] += counters[counter];
  return missed;
}

// A radix sort, with `spare` as its second buffer. Returns the buffer that the keys end up in.
template <class Bits> Bits* sort_keys(Bits* keys, Bits* spare, u64 count, Bits low, Bits span) {
  const u32 bits = 64 - __builtin_clzll(span | 1), widest = count < 4096 ? 7 : 11;
  const u32 passes = (bits + widest - 1) / widest, width = (bits + passes - 1) / passes;
  std::vector<Bits> starts;
  for (u32 shift = 0; shift < bits; shift += width, std::swap(keys, spare)) {
    const auto digit = [=, mask = Bits(low_bits(width))](Bits key) {
      return Bits(key - low) >> shift & mask;
    };
    starts.assign(1 << width, 0);
    for (u64 at = 0; at < count; ++at) ++starts[digit(keys[at])];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Bits(0));
    for (u64 at = 0; at < count; ++at) spare[starts[digit(keys[at])]++] = keys[at];
  }
  return keys;
}

// Moves the distinct keys to the front, and leaves their counts in `ends`. There must be at least one.
template <class Bits> u64 count_distinct(Bits* keys, u64 count, Bits low, Bits span, Bits* ends) {
  const Bits* sorted = sort_keys(keys, ends, count, low, span);
  u64 size = 0;
  Bits key = sorted[0];
  for (u64 at = 1; at <= count; ++at) {
    const Bits next = at < count ? sorted[at] : ~key;
    keys[size] = key;
    ends[size] = at;
    size += next != key;
    key = next;
  }
  std::adjacent_difference(ends, ends + size, ends);
  return size;
}

}  // namespace datacheck
