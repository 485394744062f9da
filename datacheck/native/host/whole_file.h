// Screening a small local file from start to end, for which Python would take longer than its pages do.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "alike.h"
#include "group.h"

namespace datacheck {

// Any trouble shows as a short read. The file is then opened again in the usual way, which names the cause.
class LocalFile final : public Input {
 public:
  // Without O_NONBLOCK, opening a pipe would hang.
  LocalFile(const std::string& path, Input& codecs)
      : descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)), codecs_(codecs) {}
  LocalFile(const LocalFile&) = delete;
  ~LocalFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  bool has_size(u64 size) const {
    struct stat status;
    return descriptor_ >= 0 && fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) &&
           u64(status.st_size) == size;
  }

  u64 read(u64 offset, u8* into, u64 size) override {
    return u64(greater<i64>(0, pread(descriptor_, into, size, off_t(offset))));
  }

  const u8* expand(Codec codec, Span stored, u32 size) override {
    return codecs_.expand(codec, stored, size);
  }

 private:
  int descriptor_;
  Input& codecs_;
};

// Empty if the file does not end in a footer of a modest size.
inline Span read_footer(Input& file, u64 size, Buffer<u8>& buffer) {
  constexpr u64 first_guess = 1 << 13, most_bytes = 1 << 19, magic_bytes = 4, trailer_bytes = 8;
  for (u64 wanted = lesser(size, first_guess); wanted >= trailer_bytes && wanted <= most_bytes;) {
    u8* tail = buffer.fresh(wanted);
    if (file.read(size - wanted, tail, wanted) < wanted) break;
    const u8* trailer = tail + wanted - trailer_bytes;
    const u64 length = load<u32>(trailer);
    if (load<u32>(trailer + 4) != parquet_magic || magic_bytes + length + trailer_bytes > size) break;
    if (length + trailer_bytes <= wanted) return Span{trailer - length, trailer};
    wanted = length + trailer_bytes;
  }
  return Span{};
}

// For each row group, the outcome of each plan. Empty unless every row is clear.
inline std::vector<std::vector<ChunkOutcome>> clear_file(const Settings& settings, const FooterFrame& frame,
                                                         const std::vector<const ColumnPlan*>& plans,
                                                         Input& file, u64 size, Buffers& buffers) {
  std::vector<std::vector<ChunkOutcome>> groups;
  for (const auto& chunks : frame.groups_in(read_footer(file, size, buffers.footer), plans, size)) {
    for (const ChunkOutcome& outcome :
         groups.emplace_back(GroupScreen(settings, chunks, file, buffers).run()))
      if (outcome.verdict != Verdict::clear || !outcome.candidates.empty()) return {};
  }
  return groups;
}

}  // namespace datacheck
