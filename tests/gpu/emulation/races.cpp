// A race detector for CUDA's rules, in shared and global memory. It sees every access of the kernels.
//
// Two threads race if they touch one byte, one of them writes it, and nothing orders them. Only a barrier
// that both pass does, or the end of a launch. Votes and shuffles order no memory, and nothing orders two
// blocks. So whether a race is found does not depend on the order in which the emulation happens to run
// threads. It is also a fault to read shared memory that the block has yet to write.
#include "races.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <unordered_map>

// Shared memory is emulated by static variables, which lie between these two marks of the linker's.
extern const char statics_start asm("__bss_start"), statics_end asm("_end");
extern const char program_start asm("__executable_start");

namespace races {
namespace {

enum Kind { read, write, atomic };
enum Space { global, shared, other };
constexpr unsigned several = ~0u, lanes = 32;

// One access, or several of one kind that nothing orders. Block 0 is none.
struct Access {
  unsigned block, warp, thread;
  unsigned barriers, warp_barriers;  // passed before it
};

struct Region {
  uintptr_t end;
  Space space;
};

std::map<uintptr_t, Region> regions;
std::unordered_map<uintptr_t, Access[3]> history;  // of each byte, by kind
unsigned block, thread = no_thread, barriers, warp_barriers[32];
const char* left_out_file;
unsigned left_out_line;

Space space_of(uintptr_t at) {
  auto after = regions.upper_bound(at);
  if (after != regions.begin() && at < (--after)->second.end) return after->second.space;
  return uintptr_t(&statics_start) <= at && at < uintptr_t(&statics_end) ? shared : other;
}

bool is_unordered(const Access& earlier, const Access& now, Space space) {
  if (earlier.block != now.block) return earlier.block && space == global;
  if (earlier.barriers != now.barriers || earlier.thread == now.thread) return false;
  return earlier.warp != now.warp || earlier.warp_barriers == now.warp_barriers;
}

[[noreturn]] void report(const char* fault, Space space, const void* code) {
  fprintf(stderr, "Race detector: %s in %s memory, in thread %u. For addr2line: %#tx\n", fault,
          space == global ? "global" : "shared", thread, static_cast<const char*>(code) - &program_start);
  _Exit(1);
}

void note(const void* start, size_t size, Kind kind, const void* code) {
  const Space space = thread == no_thread ? other : space_of(uintptr_t(start));
  if (space == other) return;
  const Access now{block, thread / lanes, thread, barriers, warp_barriers[thread / lanes]};
  for (uintptr_t at = uintptr_t(start); at < uintptr_t(start) + size; ++at) {
    Access* last = history[at];
    for (Kind before : {read, write, atomic})
      if ((before != kind || kind == write) && is_unordered(last[before], now, space))
        report("a race", space, code);
    if (space == shared && kind != write && last[write].block != block)
      report("a read before any write", space, code);

    Access joined = now;
    if (const Access& earlier = last[kind]; is_unordered(earlier, now, space)) {
      joined.thread = several;
      if (earlier.warp != now.warp) joined.warp = several;
      if (earlier.block != now.block) joined.block = several;
    }
    last[kind] = joined;
  }
}

}  // namespace

void on_allocation(const void* start, size_t size) {
  if (size) regions[uintptr_t(start)] = {uintptr_t(start) + size, global};
  else regions.erase(uintptr_t(start));
}
void ignore(const void* start, size_t size) { regions[uintptr_t(start)] = {uintptr_t(start) + size, other}; }
void on_launch() { history.clear(); }
void on_block() { ++block; }
void on_barrier() { ++barriers; }
void on_warp_barrier(unsigned warp) { ++warp_barriers[warp]; }
void on_thread(unsigned running) { thread = running; }

void leave_out(const char* file, unsigned line) { left_out_file = file, left_out_line = line; }
bool is_left_out(const char* file, unsigned line) {
  return line == left_out_line && !strcmp(file, left_out_file);
}

}  // namespace races

#define NOTE(size, kind) races::note(at, size, races::kind, __builtin_return_address(0))

// A volatile access says that its race is meant.
#define PLAIN_HOOKS(size)                                  \
  void __tsan_read##size(void* at) { NOTE(size, read); }   \
  void __tsan_write##size(void* at) { NOTE(size, write); } \
  void __tsan_volatile_read##size(void*) {}                \
  void __tsan_volatile_write##size(void*) {}

#define ATOMIC_HOOK(bits, name, operation)                                                           \
  uint##bits##_t __tsan_atomic##bits##_fetch_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
    NOTE(bits / 8, atomic);                                                                          \
    const uint##bits##_t old = *at;                                                                  \
    *at = old operation value;                                                                       \
    return old;                                                                                      \
  }

extern "C" {
void __tsan_init() {}
void __tsan_read_range(void* at, size_t size) { NOTE(size, read); }
void __tsan_write_range(void* at, size_t size) { NOTE(size, write); }
PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)
ATOMIC_HOOK(32, add, +)
ATOMIC_HOOK(64, add, +)
ATOMIC_HOOK(32, or, |)
ATOMIC_HOOK(64, or, |)
}
