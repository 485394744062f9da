// Snappy for one core. Pages of ids hold millions of tiny elements, so those are moved without a branch.
#pragma once

#include <cstdint>
#include <cstring>

#include "../snappy.h"
#include "isa.h"

namespace datacheck {

// What each tag byte means, for elements of up to 16 bytes. All others have a size that no distance reaches.
struct SnappyTags {
  struct Tag {
    u16 distance_mask;  // over the two bytes after the tag
    u16 distance_base;
    u32 size;
  } of[256] = {};

  constexpr SnappyTags() {
    for (u32 tag = 0; tag < 256; ++tag) {
      const u32 type = tag & 3, high = tag >> 2, size = type == 1 ? 4 + (high & 7) : high + 1;
      of[tag].distance_mask = type == 1 ? 0xFF : type == 2 ? 0xFFFF : 0;
      of[tag].distance_base = type == 1 ? high >> 3 << 8 : type == 0 ? size : 0;
      of[tag].size = size > 16 || type == 3 ? 1 << 16 : size;
    }
  }
};

DC_FN void move16(u8* to, const u8* from) {
  u8 bytes[16];
  std::memcpy(bytes, from, 16);
  std::memcpy(to, bytes, 16);
}

// Expand until an element is long, overlaps itself or is near either end, and leave that one to the parser.
DC_FN void expand_short_elements(SnappyParser& parser, u8* output) {
  static constexpr SnappyTags tags;
  if (parser.bytes.size() <= 20 || parser.size - parser.written <= 16) return;
  const u8 *at = parser.bytes.at, *last_at = parser.bytes.end - 20;
  const u64 last_written = parser.size - 16;
  u64 written = parser.written;
  while (at < last_at && written < last_written) {
    const u64 tag = *at, type = tag & 3;
    const auto& meaning = tags.of[tag];
    const u64 distance = (load<u16>(at + 1) & meaning.distance_mask) + meaning.distance_base;
    if (__builtin_expect(distance < meaning.size || distance > written, 0)) break;
    const std::uintptr_t is_copy = -std::uintptr_t(type != 0);
    const std::uintptr_t literal = std::uintptr_t(at + 1), earlier = std::uintptr_t(output + written - distance);
    move16(output + written, reinterpret_cast<const u8*>(literal ^ ((literal ^ earlier) & is_copy)));
    written += meaning.size;
    at += type + 1 + (((tag >> 2) + 1) & ~is_copy);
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
    const u32 step = "\0\10\10\6\10\5\6\7"[element.distance];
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
