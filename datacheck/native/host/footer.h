// A walk over a footer for two things that pyarrow does not tell: the sizes of the chunks' bounds, and the
// bytes of the schema.
#pragma once

#include <vector>

#include "../thrift.h"

namespace datacheck {

class FooterWalk {
 public:
  // For each leaf, the size of its shortest minimum or maximum in any row group. pyarrow refuses a chunk
  // where that is shorter than its type.
  std::vector<u32> shortest_bounds;
  // The lists that decide the columns' types, as they are stored. The second may be absent, and so empty.
  Span schema{}, key_values{};

  FooterWalk(Span footer, u32 leaves) : shortest_bounds(leaves, ~0u), bytes_(footer) {}

  // False if it is not Thrift as we know it.
  bool run() { return walk_struct(file, 0); }

 private:
  // The structs on the way to the bounds, each found in the one before under the field id in `way_down`.
  enum Place : u32 { file, row_group, chunk, metadata, statistics, elsewhere };
  static constexpr u64 way_down[] = {4, 1, 3, 12};
  static constexpr u32 max_depth = 32;

  bool walk_struct(Place place, u32 depth) {
    u64 id = 0, last_id = 0, size;
    for (u32 type; thrift::next_field(bytes_, id, type); last_id = id) {
      if (!type) return true;
      if (place == file && id <= last_id) return false;  // a repeated field would replace the first
      const bool is_bound = place == statistics && (id == 1 || id == 2 || id == 5 || id == 6);
      if (is_bound && type == thrift::binary) {
        if (!thrift::skip_binary(bytes_, size) || leaf_ >= shortest_bounds.size()) return false;
        shortest_bounds[leaf_] = lesser(shortest_bounds[leaf_], u32(size));
        continue;
      }
      const bool leads_down = place < statistics && id == way_down[place];
      const u8* start = bytes_.at;
      if (!walk(type, leads_down ? Place(place + 1) : elsewhere, depth + 1)) return false;
      if (place == file && type == thrift::list && id == 2) schema = Span{start, bytes_.at};
      if (place == file && type == thrift::list && id == 5) key_values = Span{start, bytes_.at};
    }
    return false;
  }

  bool walk_list(Place place, u32 depth) {
    u64 count;
    u32 type;
    if (!thrift::begin_list(bytes_, count, type)) return false;
    if (count && place != elsewhere && type != thrift::structure) return false;
    for (u64 i = 0; i < count; ++i) {
      if (place == chunk) leaf_ = i;
      if (!walk(type, place, depth + 1)) return false;
    }
    return true;
  }

  bool walk(u32 type, Place place, u32 depth) {
    if (depth > max_depth) return false;
    if (type == thrift::list) return walk_list(place, depth);
    return type == thrift::structure ? walk_struct(place, depth) : thrift::skip_scalar(bytes_, type);
  }

  Span bytes_;
  u64 leaf_ = 0;
};

}  // namespace datacheck
