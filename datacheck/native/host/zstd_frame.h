// Just enough of zstd's format (RFC 8878) to tell where a frame ends. Expanding it is left to the library.
#pragma once

#include "../runs.h"

namespace datacheck {

// Whether the bytes are exactly one frame, which promises `size` bytes. The library holds a frame to its
// promise and lets none refer to another, so such frames can be joined and expanded as one stream.
inline bool is_one_zstd_frame(Span bytes, u32 size) {
  if (bytes.size() < 5 || load<u32>(bytes.at) != 0xFD2FB528) return false;
  const u32 flags = bytes.at[4], is_single_segment = flags >> 5 & 1, checksum_bytes = flags & 4;
  const u32 promise_bytes = flags >> 6 ? 1 << (flags >> 6) : is_single_segment;
  const bool names_dictionary = flags & 3;
  u64 at = 6 - is_single_segment;
  if (names_dictionary || !promise_bytes || promise_bytes > 4 || at + promise_bytes > bytes.size())
    return false;
  if (exact_bits(bytes.at + at, 0, 8 * promise_bytes) + (promise_bytes == 2 ? 256 : 0) != size) return false;

  for (at += promise_bytes; at + 3 <= bytes.size();) {
    const u64 block = exact_bits(bytes.at + at, 0, 24);
    const bool is_last = block & 1, repeats_a_byte = (block >> 1 & 3) == 1;
    at += 3 + (repeats_a_byte ? 1 : block >> 3);
    if (is_last) return at + checksum_bytes == bytes.size();
  }
  return false;
}

}  // namespace datacheck
