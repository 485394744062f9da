// pyarrow refuses a chunk whose footer holds a minimum or maximum shorter than its type, and offers no safe
// way to ask. So the footer is walked here for those sizes alone.
#pragma once

#include <vector>

#include "../portable.h"

namespace datacheck {

class FooterWalk {
 public:
  // For each leaf, the size of its shortest bound in any row group, or 8 if none is shorter.
  std::vector<u32> shortest_bounds;

  FooterWalk(Span footer, u32 leaves) : shortest_bounds(leaves, 8), bytes_(footer) {}

  // False if it is not Thrift as we know it.
  bool run() { return walk_struct(file, 0); }

 private:
  enum Type : u32 { yes = 1, no, byte, int16, int32, int64, real, binary, list, set, map, structure };

  // The structs on the way to the bounds, each found in the one before under the field id in `way_down`.
  enum Place : u32 { file, row_group, chunk, metadata, statistics, elsewhere };
  static constexpr u64 way_down[] = {4, 1, 3, 12};
  static constexpr u32 max_depth = 32;

  bool skip(u64 size) {
    if (size > bytes_.size()) return false;
    bytes_.at += size;
    return true;
  }

  bool walk_struct(Place place, u32 depth) {
    for (u64 id = 0, number; bytes_.size();) {
      const u32 tag = *bytes_.at++, type = tag & 15;
      if (!type) return true;
      if (tag >> 4) {
        id += tag >> 4;
      } else if (bytes_.varint(number, 12) && number % 2 == 0) {
        id = number / 2;
      } else {
        return false;
      }
      if (id >= 1 << 11) return false;
      if (type == yes || type == no) continue;

      if (place == statistics && type == binary && (id == 1 || id == 2 || id == 5 || id == 6)) {
        if (!bytes_.varint(number, 31) || !skip(number) || leaf_ >= shortest_bounds.size()) return false;
        shortest_bounds[leaf_] = lesser(shortest_bounds[leaf_], u32(number));
      } else if (!walk(type, place < statistics && id == way_down[place] ? Place(place + 1) : elsewhere,
                       depth + 1)) {
        return false;
      }
    }
    return false;
  }

  bool walk_list(Place place, u32 depth) {
    if (!bytes_.size()) return false;
    const u32 tag = *bytes_.at++;
    u64 count = tag >> 4;
    if (count == 15 && !bytes_.varint(count, 31)) return false;
    if (count && place != elsewhere && (tag & 15) != structure) return false;
    for (u64 i = 0; i < count; ++i) {
      if (place == chunk) leaf_ = i;
      if (!walk(tag & 15, place, depth + 1)) return false;
    }
    return true;
  }

  bool walk(u32 type, Place place, u32 depth) {
    u64 number;
    if (depth > max_depth) return false;
    switch (type) {
      case yes:
      case no:
      case byte: return skip(1);
      case int16:
      case int32:
      case int64: return bytes_.varint(number, 64);
      case real: return skip(8);
      case binary: return bytes_.varint(number, 31) && skip(number);
      case list: return walk_list(place, depth);
      case structure: return walk_struct(place, depth);
      default: return false;
    }
  }

  Span bytes_;
  u64 leaf_ = 0;
};

}  // namespace datacheck
