// Counting numbers into bins, and counting how often each distinct one occurs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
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
template <u64 copies, class Step> DC_FN void in_turns(u64 count, const Step& step) {
  u64 at = 0;
  for (; at + 4 <= count; at += 4)
    for (u64 turn = 0; turn < 4; ++turn) step(at + turn, turn % copies);
  for (; at < count; ++at) step(at, 0);
}

constexpr u64 counted_at_once = 512;

// Bin k holds the id k. `counters` has `copies` of each. Returns how many ids were put `outside`.
template <u64 copies, class T>
u64 count_ids(const T* ids, u64 count, const u64 size, u32* counters, T* outside) {
  u64 missed = 0;
  bool misses_often = false;
  for (u64 start = 0; start < count; start += counted_at_once) {
    const u64 length = lesser(counted_at_once, count - start), before = missed;
    const T* part = ids + start;
    if (misses_often) {  // A branch would then be mispredicted, so the ids are first dealt to two sides.
      u32 inside[counted_at_once];
      u64 hits = 0;
      for (u64 at = 0; at < length; ++at) {
        const T id = part[at];
        inside[hits] = u32(id);
        outside[missed + at - hits] = id;
        hits += u64(Wide<T>(id)) < size;
      }
      missed += length - hits;
      in_turns<copies>(hits, [&](u64 at, u64 copy) { ++counters[inside[at] * copies + copy]; });
    } else {
      in_turns<copies>(length, [&](u64 at, u64 copy) {
        if (const u64 id = u64(Wide<T>(part[at])); __builtin_expect(id < size, 1))
          ++counters[id * copies + copy];
        else
          outside[missed++] = T(id);
      });
    }
    misses_often = missed - before > counted_at_once / 32;
  }
  return missed;
}

// As `Bins::of`, in twice as many lanes. It is exact while floats can tell the bins' edges apart.
struct SingleBins {
  float scale, first, size;

  static bool can_hold(const Bins& bins) {
    constexpr i64 exact = 1 << 22;
    return bins.exponent > -127 && bins.exponent < 127 && bins.first + exact < 2 * exact && bins.size < exact;
  }

  explicit SingleBins(const Bins& bins)
      : scale(reinterpret<float>(u32(127 - bins.exponent) << 23)), first(i64(bins.first)), size(bins.size) {}

  DC_FN u32 of(float value) const {
    const float scaled = value * scale;
    const float place = __builtin_floorf((scaled == 0) & (value < 0) ? -1.0f : scaled) - first;
    return u32(i32((place >= 0) & (place < size) ? place : size));
  }
};

// `place_of` gives a value's bin, or `size`. `counters` has `copies` for each bin and for `size`.
template <u64 copies, class T, class Place>
u64 count_places(const T* values, u64 count, u64 size, Place place_of, u32* counters, T* outside) {
  static const Isa isa = best_isa();
  u64 missed = 0;
  for (u64 start = 0; start < count; start += counted_at_once) {
    const u64 length = lesser(counted_at_once, count - start);
    const T* part = values + start;
    u32 places[counted_at_once];
    const bool any_outside = vectorized(isa, [=, &places] {
      u32 highest = 0;
      for (u64 at = 0; at < length; ++at) highest = std::max(highest, places[at] = u32(place_of(part[at])));
      return highest == size;
    });
    in_turns<copies>(length, [&](u64 at, u64 copy) { ++counters[places[at] * copies + copy]; });
    for (u64 at = 0; any_outside && at < length; ++at) {
      outside[missed] = part[at];
      missed += places[at] == size;
    }
  }
  return missed;
}

template <u64 copies, class T>
u64 count_in_copies(const T* values, u64 count, const Bins bins, u32* counters, T* outside) {
  if constexpr (std::is_integral_v<T>) {
    if (!bins.exponent && !bins.first) return count_ids<copies>(values, count, bins.size, counters, outside);
  } else if constexpr (std::is_same_v<T, float>) {
    if (SingleBins::can_hold(bins)) {
      const auto place_of = [single = SingleBins(bins)](float value) { return single.of(value); };
      return count_places<copies>(values, count, bins.size, place_of, counters, outside);
    }
  }
  const auto place_of = [=](T value) { return bins.of(Wide<T>(value)); };
  return count_places<copies>(values, count, bins.size, place_of, counters, outside);
}

// The counters are narrower than `counts`, so that twice as many stay in the cache.
template <u64 copies, class T>
u64 count_through(const T* values, u64 count, const Bins bins, Count* counts, T* outside) {
  std::vector<u32> counters((bins.size + 1) * copies);
  const u64 missed = count_in_copies<copies>(values, count, bins, counters.data(), outside);
  for (u64 bin = 0; bin < bins.size; ++bin)
    counts[bin] += std::accumulate(&counters[bin * copies], &counters[bin * copies] + copies, 0u);
  return missed;
}

// Adds fewer than 2^32 values to `counts`, and returns how many fell in no bin and were put `outside`.
template <class T> u64 count_into(const T* values, u64 count, const Bins bins, Count* counts, T* outside) {
  constexpr u64 copies = 4, few_bins = 1024;
  return bins.size > few_bins ? count_through<1>(values, count, bins, counts, outside)
                              : count_through<copies>(values, count, bins, counts, outside);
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

// For keys that lie close together. They are dealt into stretches of 2^16, each of which marks its keys in a
// bitmap. A key's place in the result is then the number of marks before its own.
template <class Bits> u64 count_by_rank(Bits* keys, u64 count, Bits low, Bits span, Bits* counts) {
  constexpr u32 stretch_bits = 16, words = (1 << stretch_bits) / 64;
  std::vector<Bits> ends((span >> stretch_bits) + 1);
  for (u64 at = 0; at < count; ++at) ++ends[Bits(keys[at] - low) >> stretch_bits];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), Bits(0));
  const std::unique_ptr<u16[]> dealt(new u16[count]);
  for (u64 at = 0; at < count; ++at) {
    const Bits distance = keys[at] - low;
    dealt[ends[distance >> stretch_bits]++] = u16(distance);
  }
  u64 size = 0;
  for (u64 stretch = 0, start = 0; stretch < ends.size(); start = ends[stretch++]) {
    const u16 *first = dealt.get() + start, *last = dealt.get() + ends[stretch];
    if (first == last) continue;
    size += vectorized(best_isa(), [=, base = Bits(low + (stretch << stretch_bits))] {
      u64 marks[words] = {};
      u32 before[words], distinct = 0;
      for (const u16* key = first; key < last; ++key) marks[*key / 64] |= 1ull << *key % 64;
      for (u32 word = 0; word < words; distinct += count_ones(marks[word++])) before[word] = distinct;
      std::fill_n(counts + size, distinct, 0);
      for (const u16* key = first; key < last; ++key) {
        const u64 place = size + before[*key / 64] + count_ones(marks[*key / 64] & low_bits(*key % 64));
        keys[place] = base + *key;
        ++counts[place];
      }
      return distinct;
    });
  }
  return size;
}

// Moves the distinct keys to the front, and leaves their counts in `ends`. There must be at least one.
template <class Bits> u64 count_distinct(Bits* keys, u64 count, Bits low, Bits span, Bits* ends) {
  constexpr u64 widest_mean_gap = 256;
  if (span / widest_mean_gap < count) return count_by_rank(keys, count, low, span, ends);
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
