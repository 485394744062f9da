// What screen/plan.py and screen/chunks.py have decided, as the host screen holds it.
#pragma once

#include <vector>

#include "../levels.h"
#include "../values.h"

namespace datacheck {

enum class Codec : u32 { none, snappy, zstd };
enum class Side : u32 { any, left, right };
enum class LinkKind : u32 { same_length, sum, offsets };

struct Link {
  u32 other;  // the leaf of a list column
  LinkKind kind;
  bool include_last;
  bool allow_empty;
};

struct ColumnPlan {
  u32 leaf;
  Kind kind;
  Nesting nesting;
  bool accepts_null_rows;
  bool accepts_null_elements;
  u32 shortest;
  u32 longest;
  ValueTest values;
  bool has_padding;
  u64 padding;
  Side side;
  u32 least_ids;
  std::vector<Link> links;

  // Whether the values are themselves lengths or offsets.
  bool describes_lengths() const {
    for (const Link& link : links)
      if (link.kind != LinkKind::same_length) return true;
    return false;
  }
};

struct Chunk {
  const ColumnPlan* plan;
  u64 start;
  u64 end;
  u32 entries;  // below 2^31 - 1
  u32 rows;
  Codec codec;
};

}  // namespace datacheck
