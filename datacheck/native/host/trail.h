// What the screen remembers of a chunk's pages, so that the cut goes straight to those that it needs.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "plan.h"

namespace datacheck {

struct Page {
  PageHeader header;
  const u8* raw;  // v2 levels
  Span rest;
  bool is_expanded;
  bool is_kept;  // whether its bytes lie in a `PageStore`
};

// Expanded pages of a dirty row group. Expanding them again would cost nearly as much as the screen did.
class PageStore {
 public:
  explicit PageStore(u64 capacity) : capacity_(capacity) {}

  u64 capacity() const { return capacity_; }
  void clear() { used_ = 0; }

  // Null once it is full.
  u8* room(u64 size) {
    if (size > capacity_ - used_) return nullptr;
    if (!bytes_) allocate();
    used_ += size;
    return bytes_.get() + (used_ - size);
  }

 private:
  // Only what is written to takes memory. In small pages, the faults would cost as much as snappy does.
  void allocate() {
    bytes_.reset(new u8[capacity_]);
#ifdef MADV_HUGEPAGE
    constexpr u64 huge_page = 1 << 21;
    const u64 skipped = -u64(reinterpret_cast<std::uintptr_t>(bytes_.get())) % huge_page;
    if (skipped < capacity_) madvise(bytes_.get() + skipped, capacity_ - skipped, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<u8[]> bytes_;
  u64 capacity_, used_ = 0;
};

// A page, and the rows `first_row` up to `end_row` that have an entry in it. A dictionary has none.
struct PageNote {
  u64 start, end;
  u32 first_row, end_row;
  u64 plain_at;  // where in the file its values lie as an array, or 0 if they are compressed or encoded
  Page page;     // its bytes are gone unless it is kept
};

struct Trail {
  static constexpr u64 most_pages = 1 << 15;  // so that memory does not grow with the chunk

  Chunk chunk;
  std::vector<PageNote> pages;
  std::shared_ptr<PageStore> store;  // which holds the kept pages

  void add(const PageNote& note) {
    if (pages.size() < most_pages) pages.push_back(note);
  }

  bool is_complete() const { return !pages.empty() && pages.size() < most_pages; }
};

}  // namespace datacheck
