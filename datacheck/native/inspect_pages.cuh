// A block checks one expanded page by itself.
#pragma once

#include "crc32.h"
#include "pages.cuh"

namespace datacheck {

__device__ __forceinline__ u32 block_crc32(Span bytes) {
  // Joining a share's checksum to the others costs as much as reading a kilobyte.
  constexpr u32 least_share_bytes = 2048;
  __shared__ u32 table[256];
#pragma unroll 1
  for (u32 byte = threadIdx.x; byte < 256; byte += blockDim.x) table[byte] = crc_of_byte(byte);
  __syncthreads();

  const Words words(bytes);
  const Share share = share_of(words.start, words.end, least_share_bytes);
  const auto after_byte = [](u32 remainder) { return remainder >> 8 ^ table[remainder & 255]; };
  u32 remainder = ~0u, at = share.start;
#pragma unroll 1
  for (; at + 4 <= share.stop; at += 4)
    remainder = after_byte(after_byte(after_byte(after_byte(remainder ^ u32(words.from_byte(at))))));
#pragma unroll 1
  for (; at < share.stop; ++at) remainder = after_byte(remainder ^ words.bytes()[at]);
  return block_xor(share.is_empty() ? 0 : crc_share(~remainder, words.end - share.stop));
}

// The bits of one of the PLAIN values that `words` holds. `size` is 4 or 8.
__device__ __forceinline__ u64 plain_bits(Words words, u32 index, u32 size) {
  const u32 at = words.start + index * size, low = words.from_byte(at);
  return size == 4 ? low : words.from_byte(at + 4) << 32 | low;
}

// Whether the test refuses any of this thread's values. `widen` turns a value's bits into a number.
template <class Widen> __device__ __forceinline__ bool refuses_any(const ValueTest& test, Words values,
                                                                   u32 count, u32 size, Widen widen) {
  bool any = false;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) any |= !test.accepts(widen(plain_bits(values, i, size)));
  return any;
}

__device__ __forceinline__ Verdict inspect_plain(u8* base, const Chunk& chunk, Span bytes, u32 count) {
  const u32 size = chunk.value_size();
  if (bytes.size() < u64(count) * size) return Verdict::malformed;
  ValueTest test = chunk.test;
  test.allow = reinterpret_cast<const u64*>(base + chunk.allowed_at) + chunk.first_allowed;

  // Values are compared in 64 bits, so that there are three loops to compile and not six.
  const Kind kind = Kind(chunk.kind);
  const Words values(bytes);
  bool refused;
  if (kind == Kind::float32 || kind == Kind::float64) {
    refused = refuses_any(test, values, count, size, [=](u64 bits) {
      return size == 4 ? comparable(Float32{u32(bits)}) : reinterpret<double>(bits);
    });
  } else if (kind == Kind::int32 || kind == Kind::int64) {
    refused = refuses_any(test, values, count, size, [=](u64 bits) { return size == 4 ? i32(bits) : i64(bits); });
  } else {
    refused = refuses_any(test, values, count, size, [](u64 bits) { return bits; });
  }
  return block_any(refused) ? Verdict::value : Verdict::clear;
}

__device__ inline Verdict judge_census(const Chunk& chunk, const PageHeader& header, const Census& census) {
  if (header.type == PageType::data_v2) {
    const bool has_its_rows = !chunk.is_list || (header.rows == census.rows && !census.continues);
    if (header.nulls != header.entries - census.values || !has_its_rows) return Verdict::malformed;
  }
  const bool has_null_elements = chunk.is_list && census.items != census.values;
  if ((census.has_null_rows && !chunk.accepts_null_rows) || (has_null_elements && !chunk.accepts_null_elements))
    return Verdict::null;
  return Verdict::clear;
}

__device__ __forceinline__ Verdict inspect(u8* base, const Chunk& chunk, const Page& page, Census& census,
                                           Signposts (&posts)[2], Scratch& scratch) {
  const PageHeader& header = page.header;
  const u8* body = base + page.body_at;
  const bool has_stored_body = chunk.codec != Chunk::Codec::zstd;
  if (header.has_crc && has_stored_body && block_crc32(Span{body, body + header.stored_bytes}) != header.crc)
    return Verdict::checksum;
  if (page.verdict != Verdict::clear) return page.verdict;  // It did not expand.

  // A dictionary's values are checked once, in place of every row that uses them.
  Span values = rest_of(base, page);
  u32 count = header.entries;
  if (header.type != PageType::dictionary) {
    Sections sections;
    const Nesting nesting = chunk.nesting();
    if (Verdict found = split_page(header, nesting, body, values, sections); found != Verdict::clear) return found;
    if (!take_census(LevelWalk(sections, nesting, header.entries, posts), nesting, census, scratch))
      return Verdict::malformed;
    if (Verdict found = judge_census(chunk, header, census); found != Verdict::clear) return found;
    if (!header.has_indices() && header.encoding != Encoding::plain) return Verdict::encoding;
    values = sections.values;
    count = census.values;
  }
  if (!header.has_indices()) return inspect_plain(base, chunk, values, count);

  const Page* dictionary = chunk.dictionary(base);
  Runs indices;
  const bool known = dictionary && open_indices(values, count, indices) &&
                     block_all_below(indices, dictionary->header.entries, posts[0], scratch);
  return known ? Verdict::clear : Verdict::malformed;
}

}  // namespace datacheck
