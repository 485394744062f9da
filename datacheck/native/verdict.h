// What the screen says of a column chunk. screen/base.py lists the words for each, in this order.
#pragma once

#include "portable.h"

namespace datacheck {

enum class Verdict : u32 {
  clear,
  malformed,
  encoding,
  too_large,
  checksum,
  value,
  null,
  length,
  padding,
  offsets,
  mismatch,
  partner,
};

}  // namespace datacheck
