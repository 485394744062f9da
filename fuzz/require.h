#pragma once

#include <cstdlib>

// libFuzzer saves the input, and its stack trace shows the line.
inline void require(bool holds) {
  if (!holds) std::abort();
}
