// Stored numbers on the device.
#pragma once

#include "values.h"

namespace datacheck {

// CuPy compiles with -ftz=true, under which a float32 comparison takes every subnormal for zero. So narrow
// floats are read as bits and compared as the doubles that they equal.
template <class Bits, int fraction_bits, int exponent_bits> struct NarrowFloat {
  Bits bits;
};
using Float16 = NarrowFloat<u16, 10, 5>;
using Float32 = NarrowFloat<u32, 23, 8>;

template <class T> __device__ __forceinline__ T comparable(T value) { return value; }

template <class Bits, int fraction_bits, int exponent_bits>
__device__ __forceinline__ double comparable(NarrowFloat<Bits, fraction_bits, exponent_bits> value) {
  constexpr int sign = fraction_bits + exponent_bits;
  constexpr u64 top_exponent = (1 << exponent_bits) - 1;
  const u64 magnitude = value.bits & ((1ull << sign) - 1);
  u64 bits = u64(value.bits >> sign) << 63 | magnitude << (52 - fraction_bits);
  if (magnitude >> fraction_bits == top_exponent) bits |= 0x7FFull << 52;
  // A power of two makes up for the two exponents' different biases.
  return reinterpret<double>(bits) * reinterpret<double>((2046 - top_exponent / 2) << 52);
}

}  // namespace datacheck
