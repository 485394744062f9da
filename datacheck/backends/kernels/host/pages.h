// From a file to expanded pages, through a window of bounded size.
#pragma once

#include <cstring>
#include <utility>

#include "buffer.h"
#include "checksum.h"
#include "plan.h"
#include "unsnappy.h"

namespace datacheck {

// What the screen needs from outside. Whatever these throw passes through it.
class Input {
 public:
  // The count is short only at the end of the file.
  virtual u64 read(u64 offset, u8* into, u64 size) = 0;

  // The expanded bytes, which last until the next call, or null unless there are exactly `size`.
  virtual const u8* expand_zstd(Span stored, u32 size) = 0;

 protected:
  ~Input() = default;
};

struct PageBuffers {
  Buffer<u8> window;
  Buffer<u8> expanded;
};

class Window {
 public:
  Window(Input& input, Buffer<u8>& buffer, u64 read_size)
      : input_(input), buffer_(buffer), read_size_(read_size) {}

  // The bytes at `offset`, or null if the file ends first. Nothing from `horizon` on is worth reading ahead.
  const u8* bytes(u64 offset, u64 size, u64 horizon) {
    if (offset < start_ || offset + size > end_) refill(offset, size, horizon);
    return offset + size <= end_ ? buffer_.data() + (offset - start_) : nullptr;
  }

 private:
  void refill(u64 offset, u64 size, u64 horizon) {
    const u64 kept = start_ <= offset && offset < end_ ? end_ - offset : 0;
    // A large page is read with the next header and no more, or much of the next would have to be moved.
    const u64 wanted = size >= read_size_ / 2 ? size + 2 * max_header_bytes : read_size_;
    const u64 total = greater(size, lesser(wanted, horizon - offset));
    const u8* tail = kept ? buffer_.data() + (offset - start_) : nullptr;
    Buffer<u8> outgrown;
    if (!buffer_.fits(total)) std::swap(outgrown, buffer_);
    u8* bytes = buffer_.fresh(total);
    if (kept) std::memmove(bytes, tail, kept);
    start_ = end_ = offset;
    end_ += kept + input_.read(offset + kept, bytes + kept, total - kept);
  }

  Input& input_;
  Buffer<u8>& buffer_;
  u64 read_size_;
  u64 start_ = 0, end_ = 0;
};

// It lasts until the next page is read.
struct Page {
  PageHeader header;
  const u8* raw;  // v2 levels
  Span rest;
};

class PageReader {
 public:
  PageReader(Isa isa, Input& input, PageBuffers& buffers, u64 read_size)
      : isa_(isa), input_(input), window_(input, buffers.window, read_size), expanded_(buffers.expanded) {}

  // Read the chunk's page at `offset`, and move that past it.
  Verdict read(const Chunk& chunk, u64 horizon, u64& offset, Page& page) {
    PageHeader& header = page.header;
    const u64 header_room = lesser<u64>(max_header_bytes, chunk.end - offset);
    const u8* bytes = header_room ? window_.bytes(offset, header_room, horizon) : nullptr;
    if (!bytes) return Verdict::malformed;
    if (Verdict verdict = parse_page_header(Span{bytes, bytes + header_room}, header);
        verdict != Verdict::clear)
      return verdict;

    const u64 size = u64(header.header_bytes) + header.stored_bytes;
    if (size > chunk.end - offset || !(bytes = window_.bytes(offset, size, horizon)))
      return Verdict::malformed;
    offset += size;
    const Span body{bytes + header.header_bytes, bytes + size};
    if (header.has_crc && checksum(isa_, body) != header.crc) return Verdict::checksum;
    page.raw = body.at;
    page.rest = Span{body.at + header.raw_bytes(), body.end};
    const Codec codec = header.is_compressed ? chunk.codec : Codec::none;
    return expand(codec, page.rest, header.expanded_bytes - header.raw_bytes()) ? Verdict::clear
                                                                                : Verdict::malformed;
  }

 private:
  bool expand(Codec codec, Span& bytes, u32 size) {
    if (codec == Codec::none || !bytes.size()) return bytes.size() == size;
    const u8* expanded = nullptr;
    if (codec == Codec::zstd) {
      expanded = input_.expand_zstd(bytes, size);
    } else if (size / 22 <= bytes.size()) {  // at best, three bytes of snappy stand for 64
      u8* output = expanded_.fresh(size);
      if (unsnappy(isa_, bytes, output, size)) expanded = output;
    }
    if (expanded) bytes = Span{expanded, expanded + size};
    return expanded;
  }

  Isa isa_;
  Input& input_;
  Window window_;
  Buffer<u8>& expanded_;
};

}  // namespace datacheck
