// Enough of CUDA C++ to run the kernels on the host. Threads are fibers that switch only at warp operations
// and barriers, and each warp runs alone as far as it can. So a missing __syncwarp() or __syncthreads() shows
// as a thread reading what another has yet to write, or has already overwritten.
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "races.h"

#ifndef __SANITIZE_ADDRESS__
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static

struct Index {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(8) ushort4 {
  unsigned short x, y, z, w;
};

inline Index gridDim, blockDim, blockIdx, threadIdx;

namespace emulation {

constexpr unsigned lanes = 32, most_threads = 1024;
constexpr size_t stack_size = 1 << 18;

[[noreturn]] inline void fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  _Exit(1);
}

// Where a thread has stopped. All lanes of a warp must stop at one place, and all threads at one barrier.
struct Stop {
  enum { exchange, warp_barrier, barrier, end } kind;
  const char* file;
  unsigned line;

  bool operator!=(const Stop& other) const {
    return kind != other.kind || file != other.file || line != other.line;
  }
};

struct Fiber {
  void* resume[5];
  const void* stack;
  size_t size;
  Stop stop;
};

inline Fiber scheduler, fibers[most_threads];
inline std::function<void()> kernel;
inline unsigned long long posted[2][lanes];
inline unsigned turn;

// The builtins save three registers, where swapcontext makes a system call.
__attribute__((noinline, no_sanitize_address, no_sanitize_thread)) inline void jump(Fiber& to) {
  __builtin_longjmp(to.resume, 1);
}

__attribute__((noinline, no_sanitize_address, no_sanitize_thread)) inline void hand_over(Fiber& from,
                                                                                         Fiber& to) {
  void* frames;
  __sanitizer_start_switch_fiber(&frames, to.stack, to.size);
  if (!__builtin_setjmp(from.resume)) jump(to);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

inline void live(unsigned thread) {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.size);
  for (;;) {
    hand_over(fibers[thread], scheduler);
    kernel();
    fibers[thread].stop = {Stop::end};
  }
}

__attribute__((noinline, no_sanitize_address, no_sanitize_thread)) inline void spawn(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  fibers[thread].stack = context.uc_stack.ss_sp = malloc(stack_size);
  fibers[thread].size = context.uc_stack.ss_size = stack_size;
  makecontext(&context, reinterpret_cast<void (*)()>(live), 1, thread);
  void* frames;
  __sanitizer_start_switch_fiber(&frames, fibers[thread].stack, stack_size);
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

// CUDA promises no order among lanes or warps, so each turn goes one way or the other by chance.
inline bool goes_backwards() {
  static unsigned long long state;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state >> 63;
}

// Up to the next barrier, or the end.
inline Stop run_warp(unsigned first_thread) {
  for (;; ++turn) {
    const bool backwards = goes_backwards();
    for (unsigned step = 0; step < lanes; ++step) {
      threadIdx.x = first_thread + (backwards ? lanes - 1 - step : step);
      races::on_thread(threadIdx.x);
      hand_over(scheduler, fibers[threadIdx.x]);
      races::on_thread(races::no_thread);
    }
    const Stop stop = fibers[first_thread].stop;
    for (unsigned lane = 1; lane < lanes; ++lane)
      if (fibers[first_thread + lane].stop != stop) fail("The lanes of a warp wait in different places.");
    if (stop.kind == Stop::barrier || stop.kind == Stop::end) return stop;
    if (stop.kind == Stop::warp_barrier) races::on_warp_barrier(first_thread / lanes);
  }
}

template <class... Variables> void hide_from_the_race_detector(const Variables&... variables) {
  (races::ignore(&variables, sizeof variables), ...);
}

inline void run_block() {
  const unsigned warps = blockDim.x / lanes;
  for (unsigned thread = 0; thread < blockDim.x; ++thread)
    if (!fibers[thread].stack) spawn(thread);
  races::on_block();
  for (;; races::on_barrier()) {
    const bool backwards = goes_backwards();
    const Stop stop = run_warp(lanes * (backwards ? warps - 1 : 0));
    for (unsigned step = 1; step < warps; ++step)
      if (run_warp(lanes * (backwards ? warps - 1 - step : step)) != stop)
        fail("The warps of a block wait at different barriers.");
    if (stop.kind == Stop::end) return;
  }
}

inline void stop_at(Stop stop) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stop = stop;
  hand_over(fiber, scheduler);
}

// What every lane brought to one warp operation.
__attribute__((no_sanitize_thread)) inline const unsigned long long* meet(unsigned mask,
                                                                          unsigned long long value) {
  if (mask != ~0u) fail("Only whole warps are emulated.");
  unsigned long long* values = posted[turn % 2];
  values[threadIdx.x % lanes] = value;
  stop_at({Stop::exchange});
  return values;
}

}  // namespace emulation

// The calling file and line tell one barrier from another.
inline void __syncthreads(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
  if (!races::is_left_out(file, line)) emulation::stop_at({emulation::Stop::barrier, file, line});
}

inline void __syncwarp(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
  if (!races::is_left_out(file, line)) emulation::stop_at({emulation::Stop::warp_barrier, file, line});
}

__attribute__((no_sanitize_thread)) inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned long long* votes = emulation::meet(mask, vote);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < emulation::lanes; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

template <class T> __attribute__((no_sanitize_thread)) T __shfl_sync(unsigned mask, T value, unsigned lane) {
  return emulation::meet(mask, value)[lane % emulation::lanes];
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}

inline unsigned __popc(unsigned bits) { return __builtin_popcount(bits); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned places) {
  const unsigned long long bytes = 1ull * high << 32 | low;
  unsigned picked = 0;
  for (unsigned i = 0; i < 4; ++i) picked |= (bytes >> 8 * (places >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}

template <class T> T __ldg(const T* at) { return *at; }

template <class T> T atomicAdd(T* at, T value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }

template <class T> T atomicMax(T* at, T value) {
  const T old = atomicAdd(at, T(0));
  return atomicAdd(at, old < value ? value - old : T(0));
}

template <class T> T atomicOr(T* at, T value) { return __atomic_fetch_or(at, value, __ATOMIC_RELAXED); }
