// Enough of CUDA C++ to run the kernels on the host. Warps run in turn, their lanes as fibers that switch
// only at warp operations, so a missing __syncwarp() shows as a lane reading what another has yet to write.
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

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

inline Index gridDim, blockDim, blockIdx, threadIdx;

namespace emulation {

constexpr unsigned lanes = 32;
constexpr size_t stack_size = 1 << 18;

[[noreturn]] inline void fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  _Exit(1);
}

struct Fiber {
  void* resume[5];
  const void* stack;
  size_t size;
  bool done;
};

inline Fiber scheduler, fibers[lanes];
inline std::function<void()> kernel;
inline unsigned long long posted[2][lanes];
inline unsigned turn;

// The builtins save three registers, where swapcontext makes a system call.
__attribute__((noinline, no_sanitize_address)) inline void jump(Fiber& to) {
  __builtin_longjmp(to.resume, 1);
}

__attribute__((noinline, no_sanitize_address)) inline void hand_over(Fiber& from, Fiber& to) {
  void* frames;
  __sanitizer_start_switch_fiber(&frames, to.stack, to.size);
  if (!__builtin_setjmp(from.resume)) jump(to);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

inline void live(unsigned lane) {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.size);
  for (;;) {
    hand_over(fibers[lane], scheduler);
    kernel();
    fibers[lane].done = true;
  }
}

__attribute__((noinline, no_sanitize_address)) inline void spawn(unsigned lane) {
  ucontext_t context;
  getcontext(&context);
  fibers[lane].stack = context.uc_stack.ss_sp = malloc(stack_size);
  fibers[lane].size = context.uc_stack.ss_size = stack_size;
  makecontext(&context, reinterpret_cast<void (*)()>(live), 1, lane);
  void* frames;
  __sanitizer_start_switch_fiber(&frames, fibers[lane].stack, stack_size);
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

inline void run_warp(unsigned first_thread) {
  static bool backwards;  // CUDA promises no order among lanes, so try both.
  backwards = !backwards;
  for (Fiber& fiber : fibers) fiber.done = false;
  for (unsigned done = 0; done < lanes; ++turn) {
    for (unsigned step = 0; step < lanes; ++step) {
      const unsigned lane = backwards ? lanes - 1 - step : step;
      threadIdx.x = first_thread + lane;
      hand_over(scheduler, fibers[lane]);
      done += fibers[lane].done;
    }
    if (done % lanes) fail("Some lanes left a warp that others wait for.");
  }
}

// What every lane brought to one warp operation.
inline const unsigned long long* meet(unsigned mask, unsigned long long value) {
  if (mask != ~0u) fail("Only whole warps are emulated.");
  const unsigned lane = threadIdx.x % lanes;
  unsigned long long* values = posted[turn % 2];
  values[lane] = value;
  hand_over(fibers[lane], scheduler);
  return values;
}

}  // namespace emulation

inline void __syncwarp() { emulation::meet(~0u, 0); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned long long* votes = emulation::meet(mask, vote);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < emulation::lanes; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

template <class T> T __shfl_sync(unsigned mask, T value, unsigned lane) {
  return emulation::meet(mask, value)[lane % emulation::lanes];
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}

template <class T> T __ldg(const T* at) { return *at; }

template <class T> T atomicAdd(T* at, T value) { return (*at += value) - value; }

template <class T> T atomicMax(T* at, T value) {
  const T old = *at;
  if (old < value) *at = value;
  return old;
}

template <class T> T atomicOr(T* at, T value) {
  const T old = *at;
  *at |= value;
  return old;
}
