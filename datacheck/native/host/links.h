// What two columns of a row group must agree on. Each side waits here until the other has caught up.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "contents.h"
#include "indices.h"

namespace datacheck {

// A row tells a link a length, or with this bit a least length. So a null, which abstains, is this bit alone.
constexpr u32 or_more = 1u << 31;

inline void append(std::vector<u32>& queue, const u32* rows, u32 count) {
  queue.insert(queue.end(), rows, rows + count);
}

// For each row that only one side of a link has reached so far, what that side said.
struct LinkState {
  std::vector<u32> wanted;
  std::vector<u32> actual;
  u32 settled = 0;

  // Compare, exactly, the rows that both sides have reached, and forget them.
  void settle(Isa isa, Candidates& candidates) {
    const u64 rows = lesser(wanted.size(), actual.size());
    const auto differs = [wants = wanted.data(), lengths = actual.data()](u64 i) {
      const u32 want = wants[i], length = lengths[i];
      return (length != or_more) & (length != want) & ((want < or_more) | (length < want - or_more));
    };
    const u32 any = vectorized(isa, [=] {
      u32 found = 0;
      for (u64 i = 0; i < rows; ++i) found |= differs(i);
      return found;
    });
    for (u32 i = 0; any && i < rows; ++i)
      if (differs(i)) candidates.add(settled + i, Verdict::mismatch);
    settled += u32(rows);
    wanted.erase(wanted.begin(), wanted.begin() + rows);
    actual.erase(actual.begin(), actual.begin() + rows);
  }
};

// Every leaf of a struct repeats where the struct is null, and where the lists above it start. pyarrow
// believes one of them, so the others are read as they are stored only if they say the same.
struct ForkState {
  Fork fork;
  // What one leaf has told: a code for each struct, or for a null or empty list in its place.
  struct Told {
    u64 plain = 0;  // the first ones, which are rows where the struct is not null, are only counted
    std::vector<u8> codes;

    u64 size() const { return plain + codes.size(); }
  } sides[2];

  // The page's levels are known to be well formed.
  void tell(Isa isa, u32 side, const Leaf& leaf, const PageContents& page, Buffer<u32>& buffer) {
    const u32 entries = page.header.entries;
    std::vector<u8>& told = sides[side].codes;
    const bool has_gaps = page.entries_below(fork.level), is_plain = !has_gaps && !leaf.depth();
    if (is_plain && told.empty()) {
      sides[side].plain += entries;
      return;
    }
    const u64 start = told.size();
    told.resize(start + entries, u8(fork.level));
    if (is_plain) return;

    u8* codes = told.data() + start;
    u32* levels = buffer.fresh(entries);
    if (has_gaps) {
      unpack(isa, page.sections.definitions, levels);
      vectorized(isa, [=, level = fork.level] {
        for (u64 i = 0; i < entries; ++i) codes[i] = u8(lesser(levels[i], level));
      });
    }
    if (!leaf.depth()) return;
    unpack(isa, page.sections.repetitions, levels);
    vectorized(isa, [=] {
      for (u64 i = 0; i < entries; ++i) codes[i] |= u8(levels[i] << 4);
    });
    if (leaf.depth() == fork.depth) return;
    // The entries that go on with a list inside the struct are this leaf's own.
    u64 shared = 0;
    for (u64 i = 0; i < entries; ++i) {
      codes[shared] = codes[i];
      shared += levels[i] <= fork.depth;
    }
    told.resize(start + shared);
  }

  // Compare what both sides have told, and forget it.
  bool settle() {
    const u64 plain = lesser(sides[0].plain, sides[1].plain);
    for (Told& side : sides) side.plain -= plain;
    for (u32 side : {0, 1})
      if (std::vector<u8>& codes = sides[side].codes; !sides[1 - side].codes.empty())
        codes.insert(codes.begin(), std::exchange(sides[side].plain, 0), u8(fork.level));
    std::vector<u8>&first = sides[0].codes, &second = sides[1].codes;
    const u64 size = lesser(first.size(), second.size());
    const bool agree = std::equal(first.begin(), first.begin() + size, second.begin());
    for (Told& side : sides) side.codes.erase(side.codes.begin(), side.codes.begin() + size);
    return agree;
  }
};

}  // namespace datacheck
