// What the 32 lanes of a warp do together to one page. All lanes call these, with the same arguments.
#pragma once

#include "crc32.h"
#include "runs.h"
#include "snappy.h"

namespace datacheck {

constexpr u32 warp_size = 32;
constexpr u32 all_lanes = ~0u;

__device__ inline u32 lane() { return threadIdx.x % warp_size; }

// How many of the lanes before this one voted yes.
__device__ inline u32 rank_in(u32 votes) { return count_ones(votes & low_bits(lane())); }

// Hands the numbers of well-formed runs out to the lanes, in order.
struct RunDealer {
  Runs runs;
  Run run{0, 0, nullptr};
  u32 used = 0;

  // Move past `count` numbers and return the one at `place` among them, or 0 if there is none.
  __device__ u32 deal(u32 count, u32 place) {
    u32 number = 0;
    for (u32 dealt = 0; dealt < count;) {
      if (used == run.count) {
        Run next;
        if (!runs.next(next)) break;
        run = next;
        used = 0;
      }
      const u32 taken = lesser(count - dealt, run.count - used);
      if (place - dealt < taken)
        number = run.bits ? packed_number(run.bits, used + place - dealt, runs.width) : run.value;
      used += taken;
      dealt += taken;
    }
    return number;
  }
};

// Whether the runs are well formed, and hold only numbers below `size`.
__device__ inline bool warp_all_below(Runs runs, u32 size) {
  bool excess = false;
  for (Run run; runs.next(run);) {
    excess |= run.value >= size;
    if (run.bits && size < 1ull << runs.width)
      for (u32 i = lane(); i < run.count; i += warp_size)
        excess |= packed_number(run.bits, i, runs.width) >= size;
  }
  return !__any_sync(all_lanes, excess || runs.left);
}

// `table` is room in shared memory for 256 entries.
__device__ inline u32 warp_crc32(Span bytes, u32* table) {
  for (u32 byte = lane(); byte < 256; byte += warp_size) table[byte] = crc_of_byte(byte);
  __syncwarp();
  const u64 size = bytes.size(), start = size * lane() / warp_size, stop = size * (lane() + 1) / warp_size;
  u32 crc = crc_share(crc32(Span{bytes.at + start, bytes.at + stop}, table), size - stop);
  for (u32 distance = 1; distance < warp_size; distance *= 2)
    crc ^= __shfl_xor_sync(all_lanes, crc, distance);
  __syncwarp();
  return crc;
}

constexpr u32 longest_snappy_copy = 64;
[[maybe_unused]] constexpr u32 snappy_stage_bytes = warp_size * longest_snappy_copy;

// True if the input is well formed and fills exactly `size` bytes. The parser vouches for every access.
//
// Numbers compress to elements of a few bytes, so waiting for device memory once an element would take all
// the time. Instead each lane takes one element of a round, and the round is put together in `stage`, in
// shared memory.
__device__ inline bool warp_expand_snappy(Span input, u8* output, u32 size, u8* stage) {
  SnappyParser parser{input, size};
  if (!parser.open()) return false;
  for (bool more = true; more;) {
    const u32 round_start = parser.written;
    SnappyElement mine{0, 0, nullptr}, element{0, 0, nullptr};
    u32 place = 0, staged = 0;
    for (u32 taker = 0; taker < warp_size; ++taker, staged += element.size) {
      more = parser.next(element);
      if (!more || element.size > longest_snappy_copy) break;
      if (taker == lane()) mine = element, place = staged;
    }
    u8* round = output + round_start;

    const bool reads_this_round = mine.distance && mine.distance < place + mine.size;
    if (mine.size && !reads_this_round) {
      const u8* from = mine.literal ? mine.literal : round + place - mine.distance;
      for (u32 i = 0; i < mine.size; ++i) stage[place + i] = from[i];
    }
    u32 waiting = __ballot_sync(all_lanes, reads_this_round);
    __syncwarp();
    for (; waiting; waiting &= waiting - 1) {
      // The distance fits, as the copy starts less than 64 bytes before the round.
      const u64 copy = __shfl_sync(all_lanes, u64(place) << 32 | mine.size << 16 | (mine.distance & 0xFFFF),
                                   lowest_one(waiting));
      const u32 to = copy >> 32, count = copy >> 16 & 0xFFFF, distance = copy & 0xFFFF;
      for (u32 i = lane(); i < count; i += warp_size) {
        const i32 from = i32(to + (i < distance ? i : i % distance)) - i32(distance);
        stage[to + i] = from < 0 ? round[from] : stage[from];
      }
      __syncwarp();
    }

    for (u32 i = lane(); i < staged; i += warp_size) round[i] = stage[i];
    if (more && element.size > longest_snappy_copy)
      for (u32 i = lane(); i < element.size; i += warp_size) round[staged + i] = element.literal[i];
    __syncwarp();
  }
  return parser.finished();
}

}  // namespace datacheck
