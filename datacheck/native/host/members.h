// Builds the table of schema/members.py slot for slot, without its sort, which some processors make very
// slow.
#pragma once

#include <algorithm>

#include "../values.h"

namespace datacheck {

// Returns the number of slots used, or 0 to leave the job to the sort: at a repeated key, or if keys crowd
// together. There must be more room than `hash >> shift` can reach.
inline u64 fill_member_table(const u64* keys, u64 count, u64 shift, u64* slots, u64 room) {
  constexpr u64 free = ~0ull, ahead = 32;
  std::fill_n(slots, room, free);
  for (u64 i = 0, steps = 0; i < count; ++i) {
    if (i + ahead < count) __builtin_prefetch(slots + (MemberTable::scramble(keys[i + ahead]) >> shift), 1);
    u64 hash = MemberTable::scramble(keys[i]);
    if (hash == free) return 0;
    for (u64 at = hash >> shift; hash != free; ++at) {
      if (at == room || slots[at] == hash || ++steps > 16 * count) return 0;
      const u64 held = slots[at];
      slots[at] = lesser(held, hash);
      hash = greater(held, hash);
    }
  }
  while (room && slots[room - 1] == free) --room;
  for (u64 at = room, next = free; at--;) slots[at] = next = lesser(slots[at], next);
  return room;
}

}  // namespace datacheck
