// Snappy for one core. Pages of ids hold millions of tiny elements, so those are moved without a branch.
#pragma once

#include <cstring>

#include "../snappy.h"
#include "isa.h"

namespace datacheck {

// What each tag byte means, for copies of up to 16 bytes. All other tags have a size that no distance
// reaches.
struct ShortCopies {
  struct Copy {
    u16 distance_mask;  // over the two bytes after the tag
    u16 distance_base;
    u32 size;
  } of[256] = {};

  constexpr ShortCopies() {
    for (u32 tag = 0; tag < 256; ++tag) {
      const u32 type = tag & 3, high = tag >> 2;
      of[tag] = type == 1                ? Copy{0xFF, u16(high >> 3 << 8), 4 + (high & 7)}
                : type == 2 && high < 16 ? Copy{0xFFFF, 0, high + 1}
                                         : Copy{0, 0, 1};
    }
  }
};

DC_FN void move16(u8* to, const u8* from) {
  u8 bytes[16];
  std::memcpy(bytes, from, 16);
  std::memcpy(to, bytes, 16);
}

// Each turn moves a short literal, of no bytes if there is none, and a short copy. An element that is long,
// overlaps itself, is malformed or lies near either end is left to the parser.
DC_FN void expand_short_elements(SnappyParser& parser, u8* output) {
  static constexpr ShortCopies copies;
  constexpr u32 read_in_a_turn = 17 + 3, written_in_a_turn = 16 + 16;
  if (parser.bytes.size() < read_in_a_turn || parser.size < written_in_a_turn) return;
  const u8 *at = parser.bytes.at, *last_at = parser.bytes.end - read_in_a_turn;
  const u64 last_written = parser.size - written_in_a_turn;
  u64 written = parser.written;
  while (at <= last_at && written <= last_written) {
    const u64 tag = *at, is_short_literal = -u64((tag & 0xC3) == 0);
    move16(output + written, at + 1);
    written += ((tag >> 2) + 1) & is_short_literal;
    at += ((tag >> 2) + 2) & is_short_literal;

    const u64 copy_tag = *at;
    const ShortCopies::Copy copy = copies.of[copy_tag];
    const u64 distance = (load<u16>(at + 1) & copy.distance_mask) + copy.distance_base;
    if (__builtin_expect(distance < copy.size || distance > written, 0)) break;
    move16(output + written, output + written - distance);
    written += copy.size;
    at += 1 + (copy_tag & 3);
  }
  parser.bytes.at = at;
  parser.written = u32(written);
}

DC_FN void expand_element(const SnappyElement& element, u8* to, u32 room) {
  if (element.literal) {
    std::memcpy(to, element.literal, element.size);
  } else if (room >= 64 && element.distance >= element.size) {
    for (u32 i = 0; i < 64; i += 16) move16(to + i, to + i - element.distance);
  } else if (room >= 64 && element.distance >= 8) {
    for (u32 i = 0; i < element.size; i += 8) std::memcpy(to + i, to + i - element.distance, 8);
  } else if (room >= 72) {
    // A short pattern is widened to a word, which is then laid down in whole periods.
    u64 pattern = load<u64>(to - element.distance) & low_bits(8 * element.distance);
    for (u32 bits = 8 * element.distance; bits < 64; bits *= 2) pattern |= pattern << bits;
    static constexpr u8 whole_periods[8] = {0, 8, 8, 6, 8, 5, 6, 7};
    const u32 step = whole_periods[element.distance];
    for (u32 i = 0; i < element.size; i += step) std::memcpy(to + i, &pattern, 8);
  } else {
    for (u32 i = 0; i < element.size; ++i) to[i] = (to - element.distance)[i];
  }
}

// Gives the same answer and bytes as `expand_snappy`.
inline bool unsnappy(Isa isa, Span input, u8* output, u32 size) {
  return vectorized(isa, [=] {
    SnappyParser parser{input, size};
    if (!parser.open()) return false;
    for (SnappyElement element;;) {
      expand_short_elements(parser, output);
      const u32 written = parser.written;
      if (!parser.next(element)) return parser.finished();
      expand_element(element, output + written, size - written);
    }
  });
}

}  // namespace datacheck
