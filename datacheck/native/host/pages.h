// From a file to expanded pages, through a window of bounded size.
#pragma once

#include <cstring>
#include <utility>
#include <vector>

#include "buffer.h"
#include "checksum.h"
#include "frames.h"
#include "plan.h"
#include "trail.h"
#include "unsnappy.h"

namespace datacheck {

// The statistics in the header of a page of strings hold two of them, which Arrow lets have 4 KiB each.
constexpr u32 max_text_header_bytes = 1 << 14;

// What the screen needs from outside. Whatever these throw passes through it.
class Input {
 public:
  // The count is short only at the end of the file.
  virtual u64 read(u64 offset, u8* into, u64 size) = 0;

  // The expanded bytes, which last until the next call, or null if they are corrupt or more than `size`.
  // Only zstd also refuses fewer.
  virtual const u8* expand(Codec codec, Span stored, u32 size) = 0;

 protected:
  ~Input() = default;
};

struct PageBuffers {
  Buffer<u8> window;
  Buffer<u8> expanded;
  std::vector<u8> frames;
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

  // What the window holds of `offset` to `end`, where it has just given the bytes before `offset`.
  Span held(u64 offset, u64 end) const {
    return Span{buffer_.data() + (offset - start_), buffer_.data() + (lesser(end, end_) - start_)};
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

class PageReader {
 public:
  PageReader(Isa isa, Input& input, PageBuffers& buffers, u64 read_size)
      : isa_(isa), input_(input), window_(input, buffers.window, read_size), buffers_(buffers) {}

  // From now on, put expanded pages in this store while it has room. Null ends that.
  void keep_in(PageStore* store) { store_ = store; }

  // Read the chunk's page at `offset`, and move that past it. Unless it is kept, it lasts until the next.
  Verdict read(const Chunk& chunk, u64 horizon, u64& offset, Page& page) {
    PageHeader& header = page.header;
    const u32 most_bytes = chunk.plan->leaf.width ? max_header_bytes : max_text_header_bytes;
    const u64 header_room = lesser<u64>(most_bytes, chunk.end - offset);
    const u8* bytes = header_room ? window_.bytes(offset, header_room, horizon) : nullptr;
    if (!bytes) return Verdict::malformed;
    if (Verdict verdict = parse_page_header(Span{bytes, bytes + header_room}, header, most_bytes);
        verdict != Verdict::clear)
      return verdict;

    const u64 size = u64(header.header_bytes) + header.stored_bytes;
    if (size > chunk.end - offset || !(bytes = window_.bytes(offset, size, horizon)))
      return Verdict::malformed;
    offset_ = offset;
    offset += size;
    const Span body{bytes + header.header_bytes, bytes + size};
    if (header.has_crc && checksum(isa_, body) != header.crc) return Verdict::checksum;
    page.is_expanded = page.is_kept = false;
    page.raw = body.at;
    page.rest = Span{body.at + header.raw_bytes(), body.end};
    const u32 expanded_size = header.expanded_bytes - header.raw_bytes();
    if (chunk.codec == Codec::none || !header.is_compressed || !page.rest.size())
      return page.rest.size() == expanded_size ? Verdict::clear : Verdict::malformed;

    u8* room = store_ ? store_->room(header.expanded_bytes) : nullptr;
    u8* room_for_rest = room ? room + header.raw_bytes() : nullptr;
    const u8* expanded = expand(chunk, offset, page.rest, expanded_size, room_for_rest);
    if (!expanded) return Verdict::malformed;
    if (room) {
      std::memcpy(room, page.raw, header.raw_bytes());
      if (expanded != room_for_rest) std::memcpy(room_for_rest, expanded, expanded_size);
      page.raw = room;
      page.is_kept = true;
      expanded = room_for_rest;
    }
    page.is_expanded = true;
    page.rest = Span{expanded, expanded + expanded_size};
    return Verdict::clear;
  }

 private:
  // Our own decoder writes to `room`, if there is any.
  const u8* expand(const Chunk& chunk, u64 next, Span stored, u32 size, u8* room) {
    if (chunk.codec == Codec::zstd) return expand_zstd(chunk, next, stored, size);
    if (chunk.codec == Codec::snappy) {
      if (size / 22 > stored.size()) return nullptr;  // at best, three bytes stand for 64
      u8* output = room ? room : buffers_.expanded.fresh(size);
      return unsnappy(isa_, stored, output, size) ? output : nullptr;
    }
    ahead_ = Ahead{};
    const bool fills = chunk.codec == Codec::gzip ? gzip_fills(stored, size) : lz4_fills(stored, size);
    return fills ? input_.expand(chunk.codec, stored, size) : nullptr;
  }

  // A call takes the GIL and a new zstd context, so small pages from `next` on are expanded along with this
  // one.
  const u8* expand_zstd(const Chunk& chunk, u64 next, Span stored, u32 size) {
    if (ahead_.chunk != &chunk || ahead_.next != offset_ || ahead_.last < next ||
        ahead_.bytes.size() < size) {
      ahead_ = Ahead{&chunk, next, next, {}};
      const u32 total =
          size < batch_bytes && is_one_zstd_frame(stored, size) ? join_frames(stored, size) : size;
      const u8* expanded = input_.expand(Codec::zstd, stored, total);
      if (!expanded) return nullptr;
      ahead_.bytes = Span{expanded, expanded + total};
    }
    ahead_.next = next;
    ahead_.bytes.at += size;
    return ahead_.bytes.at - size;
  }

  // Append the frames of as many following pages as the window holds and a batch takes. Returns the total
  // size.
  u32 join_frames(Span& stored, u32 total) {
    std::vector<u8>& frames = buffers_.frames;
    frames.assign(stored.at, stored.end);
    Span rest = window_.held(ahead_.last, ahead_.chunk->end);
    for (PageHeader header; parse_page_header(rest, header) == Verdict::clear;) {
      const u64 page_bytes = u64(header.header_bytes) + header.stored_bytes;
      const u32 size = header.expanded_bytes - header.raw_bytes();
      if (page_bytes > rest.size() || !header.is_compressed || total + size > batch_bytes) break;
      const Span frame{rest.at + header.header_bytes + header.raw_bytes(), rest.at + page_bytes};
      if (!is_one_zstd_frame(frame, size)) break;
      frames.insert(frames.end(), frame.at, frame.end);
      total += size;
      rest.at = frame.end;
      ahead_.last += page_bytes;
    }
    stored = Span{frames.data(), frames.data() + frames.size()};
    return total;
  }

  static constexpr u32 batch_bytes = 1 << 19;

  // What is left of the last batch, which holds the chunk's pages from the offset `next` to `last`.
  struct Ahead {
    const Chunk* chunk;
    u64 next, last;
    Span bytes;
  } ahead_{};

  Isa isa_;
  Input& input_;
  Window window_;
  PageBuffers& buffers_;
  PageStore* store_ = nullptr;
  u64 offset_ = 0;  // of the page at hand
};

}  // namespace datacheck
