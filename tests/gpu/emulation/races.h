// What the emulation tells the race detector in races.cpp. Without the detector these do nothing.
#pragma once

#include <cstddef>

namespace races {

constexpr unsigned no_thread = ~0u;

#ifdef __SANITIZE_ADDRESS__
#define RACES_HOOK(declaration, ...) \
  inline declaration { return __VA_ARGS__; }
#else
#define RACES_HOOK(declaration, ...) declaration;
#endif

RACES_HOOK(void on_allocation(const void* start, size_t size))  // of global memory; a size of 0 frees it
RACES_HOOK(void ignore(const void* start, size_t size))         // a static variable that is not shared memory
RACES_HOOK(void on_launch())
RACES_HOOK(void on_block())
RACES_HOOK(void on_barrier())
RACES_HOOK(void on_warp_barrier(unsigned warp))
RACES_HOOK(void on_thread(unsigned thread))

// For tests of the detector itself.
RACES_HOOK(void leave_out(const char* file, unsigned line))
RACES_HOOK(bool is_left_out(const char* file, unsigned line), false)

}  // namespace races
