// Loops over dictionary indices.
#pragma once

#include <algorithm>

#include "../runs.h"
#include "isa.h"

namespace datacheck {

#ifdef DC_AVX2
// Spreads a group of eight packed numbers over the lanes of a vector.
class GroupUnpacker {
 public:
  static bool handles(u32 width) { return 1 <= width && width <= 25; }

  DC_AVX2 explicit GroupUnpacker(u32 width) : width_(width) {
    u32 picks[8], shifts[8];
    for (u32 lane = 0; lane < 8; ++lane) {
      const u32 first_bit = lane * width - (lane < 4 ? 0 : width / 2 * 8);
      picks[lane] = 0x03020100 + first_bit / 8 * 0x01010101;
      shifts[lane] = first_bit % 8;
    }
    picks_ = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(picks));
    shifts_ = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(shifts));
    mask_ = _mm256_set1_epi32(int(low_bits(width)));
  }

  // How many of the run's groups are full, and far enough from `end` to be loaded.
  u32 groups_in(const Run& run, const u8* end) const {
    const u64 room = end - run.bits, groups = run.count / 8;
    return u32(groups * width_ + 32 <= room ? groups : room < 32 ? 0 : (room - 32) / width_);
  }

  DC_AVX2 __m256i unpack(const u8* group) const {
    const __m256i bytes = _mm256_set_m128i(load<__m128i>(group + width_ / 2), load<__m128i>(group));
    return _mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, picks_), shifts_) & mask_;
  }

 private:
  u32 width_;
  __m256i picks_, shifts_, mask_;
};

DC_AVX2 inline bool all_below_avx2(Runs runs, u32 size) {
  const GroupUnpacker unpacker(runs.width);
  __m256i largest_in_lane = _mm256_setzero_si256();
  u32 largest = 0;
  for (Run run; runs.next(run);) {
    largest = greater(largest, run.value);
    if (!run.bits) continue;
    const u32 groups = unpacker.groups_in(run, runs.bytes.end);
    for (const u8 *group = run.bits, *end = group + u64(groups) * runs.width; group < end;
         group += runs.width)
      largest_in_lane = _mm256_max_epu32(largest_in_lane, unpacker.unpack(group));
    for (u32 i = 8 * groups; i < run.count; ++i)
      largest = greater(largest, packed_number(run.bits, i, runs.width));
  }
  u32 lanes[8];
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(lanes), largest_in_lane);
  for (u32 lane : lanes) largest = greater(largest, lane);
  return !runs.left && largest < size;
}

DC_AVX2 inline bool unpack_avx2(Runs runs, u32* numbers) {
  const GroupUnpacker unpacker(runs.width);
  for (Run run; runs.next(run); numbers += run.count) {
    if (!run.bits) {
      std::fill_n(numbers, run.count, run.value);
      continue;
    }
    const u32 groups = unpacker.groups_in(run, runs.bytes.end);
    for (u64 i = 0; i < groups; ++i)
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(numbers + 8 * i),
                          unpacker.unpack(run.bits + i * runs.width));
    for (u32 i = 8 * groups; i < run.count; ++i) numbers[i] = packed_number(run.bits, i, runs.width);
  }
  return !runs.left;
}
#endif

inline bool indices_below(Isa isa, Runs runs, u32 size) {
#ifdef DC_AVX2
  if (isa == Isa::avx2 && runs.left && GroupUnpacker::handles(runs.width) && size < 1u << runs.width)
    return all_below_avx2(runs, size);
#endif
  return vectorized(isa, [=] { return all_below(runs, size); });
}

// Write all of the runs' numbers. False if they are malformed.
inline bool unpack([[maybe_unused]] Isa isa, Runs runs, u32* numbers) {
#ifdef DC_AVX2
  if (isa == Isa::avx2 && GroupUnpacker::handles(runs.width)) return unpack_avx2(runs, numbers);
#endif
  for (Run run; runs.next(run); numbers += run.count)
    for (u32 i = 0; i < run.count; ++i)
      numbers[i] =
          run.bits ? u32(bits_at(run.bits, u64(i) * runs.width, runs.width, runs.bytes.end)) : run.value;
  return !runs.left;
}

inline u32 largest_of(Isa isa, const u32* numbers, u32 count) {
  return vectorized(isa, [=] {
    u32 largest = 0;
    for (u64 i = 0; i < count; ++i) largest = greater(largest, numbers[i]);
    return largest;
  });
}

}  // namespace datacheck
