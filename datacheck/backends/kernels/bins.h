// The `Bins` of backends/counting.py.
#pragma once

#include "portable.h"

namespace datacheck {

struct Bins {
  i64 exponent;  // 0..63 for integers, and -1022..1022 for floats
  u64 first;
  u64 size;

  // The bin of a value, or `size` if it falls in none.
  DC_FN u64 of(i64 value) const { return lesser(u64(value >> exponent) - first, size); }
  DC_FN u64 of(u64 value) const { return lesser((value >> exponent) - first, size); }
  DC_FN u64 of(double value) const {
    const double scaled = value * reinterpret<double>(u64(1023 - exponent) << 52);
    if (!(scaled > -9e18 && scaled < 9e18)) return size;
    const i64 whole = i64(scaled);
    // The product of a tiny negative value can vanish.
    return lesser(u64(whole - ((scaled < double(whole)) | ((scaled == 0) & (value < 0)))) - first, size);
  }
};

}  // namespace datacheck
