// The tables that the screen's kernels work on. A field whose name ends in `_at` is a place in the workspace.
#pragma once

#include "columns.cuh"
#include "levels.h"
#include "numbers.cuh"

namespace datacheck {

struct Page {
  // The host reads these four to expand zstd, so gpu/screen/load.py has them too.
  u64 packed_at, packed_bytes;  // the compressed part of the body, which is empty if there is none
  u64 rest_at, rest_bytes;      // what follows the v2 levels, once expanded

  u64 body_at;
  PageHeader header;
  Verdict verdict;
  u32 rows, items;
  u32 rows_before, items_before;
  u32 seam;  // what this page and the next say of the row between them
};

constexpr u64 page_stride = 160;
static_assert(sizeof(Page) <= page_stride, "gpu/screen/load.py reserves this much for a page");

// gpu/screen/load.py packs this, in words of 8 bytes.
struct Chunk {
  enum class Codec : u64 { none, snappy, zstd };

  // Written by the kernels.
  u64 verdict, items, page_count, torn_rows;
  u64 pages_wanted, bytes_wanted;  // 0 unless the chunk's only trouble so far is too little room

  u64 stored_at, stored_bytes;
  u64 entries, rows;
  Codec codec;
  u64 expanded_at, expanded_room;
  u64 pages_at, page_room;
  u64 levels_at;  // of the column that it is laid out as, or 0 if no rule needs that
  u64 allowed_at;

  u64 kind;
  u64 is_list, optional_rows, optional_elements;
  u64 accepts_null_rows, accepts_null_elements;
  u64 first_allowed;
  ValueTest test;

  __device__ Nesting nesting() const { return {u32(is_list), u32(optional_rows), u32(optional_elements)}; }
  __device__ u32 value_size() const { return size_of(Kind(kind)); }

  __device__ Page& page(u8* base, u64 index) const {
    return *reinterpret_cast<Page*>(base + pages_at + index * page_stride);
  }

  // Null if there is none.
  __device__ const Page* dictionary(u8* base) const {
    const Page& first = page(base, 0);
    return first.header.type == PageType::dictionary ? &first : nullptr;
  }
};

static_assert(sizeof(Chunk) == 264, "gpu/screen/load.py reserves this much for a chunk");

__device__ inline Span rest_of(const u8* base, const Page& page) {
  return {base + page.rest_at, base + page.rest_at + page.rest_bytes};
}

}  // namespace datacheck
