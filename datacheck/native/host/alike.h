// Reading a footer without pyarrow. Outside its row groups, it must equal a footer that pyarrow has accepted.
// The row groups must have the tidy form that writers produce: known fields, in order, with their right
// types. pyarrow would accept every such footer, and give it the same columns.
#pragma once

#include <optional>
#include <vector>

#include "footer.h"
#include "plan.h"

namespace datacheck {

// The field numbers are those of parquet.thrift.
class RowGroupsReader {
 public:
  // The plans are in the order of their leaves, of which the file has `leaves`.
  RowGroupsReader(Span bytes, const std::vector<const ColumnPlan*>& plans, u32 leaves, u64 file_size)
      : bytes_(bytes), plans_(plans), leaves_(leaves), file_size_(file_size) {}

  // The bytes begin where the schema ends. Gives each row group's planned chunks, or nothing if untidy.
  std::vector<std::vector<Chunk>> run() {
    std::vector<std::vector<Chunk>> groups;
    thrift::Fields file{bytes_, ok_, 2};
    required(file, 3, thrift::int64);
    ok_ = ok_ && file.has(4, thrift::list);
    for (u64 left = begin_list(thrift::structure); ok_ && left; --left) groups.push_back(read_group());
    if (!ok_) groups.clear();
    return groups;
  }

  Span rest() const { return bytes_; }

 private:
  std::vector<Chunk> read_group() {
    std::vector<Chunk> chunks;
    thrift::Fields group{bytes_, ok_};
    ok_ = group.has(1, thrift::list) && begin_list(thrift::structure) == leaves_ && ok_;
    for (u32 leaf = 0; ok_ && leaf < leaves_; ++leaf) {
      const bool is_planned = chunks.size() < plans_.size() && plans_[chunks.size()]->leaf.index == leaf;
      const Chunk chunk = read_chunk(is_planned ? plans_[chunks.size()] : nullptr);
      if (is_planned) chunks.push_back(chunk);
    }
    required(group, 2, thrift::int64);
    const u64 rows = required(group, 3, thrift::int64);
    for (u64 left = optional_list(group, 4, thrift::structure); ok_ && left; --left) skip_sorting_column();
    optional(group, 5, thrift::int64);
    optional(group, 6, thrift::int64);
    optional(group, 7, thrift::int16);
    group.finish();
    for (Chunk& chunk : chunks) {
      ok_ = ok_ && 0 < rows && rows <= chunk.entries;
      chunk.rows = u32(rows);
    }
    return chunks;
  }

  Chunk read_chunk(const ColumnPlan* plan) {
    thrift::Fields chunk{bytes_, ok_};
    required(chunk, 2, thrift::int64);
    ok_ = chunk.has(3, thrift::structure);
    const Chunk found = read_metadata(plan);
    for (u32 id : {4, 6}) {  // where its two page indexes lie
      optional(chunk, id, thrift::int64);
      optional(chunk, id + 1, thrift::int32);
    }
    chunk.finish();
    return found;
  }

  // Without a plan it is only stepped over.
  Chunk read_metadata(const ColumnPlan* plan) {
    thrift::Fields metadata{bytes_, ok_};
    const u64 type = required(metadata, 1, thrift::int32);
    ok_ = metadata.has(2, thrift::list);
    for (u64 left = begin_list(thrift::int32); ok_ && left; --left) natural(thrift::int32);
    ok_ = metadata.has(3, thrift::list);
    for (u64 left = begin_list(thrift::binary); ok_ && left; --left) binary_size();
    const std::optional<Codec> codec = codec_of(required(metadata, 4, thrift::int32));
    const u64 entries = required(metadata, 5, thrift::int64);
    required(metadata, 6, thrift::int64);
    const u64 size = required(metadata, 7, thrift::int64), data = required(metadata, 9, thrift::int64);
    optional(metadata, 10, thrift::int64);
    const u64 dictionary = optional(metadata, 11, thrift::int64);
    if (metadata.has(12, thrift::structure)) read_statistics(plan ? plan->leaf.width : 0);
    for (u64 left = optional_list(metadata, 13, thrift::structure); ok_ && left; --left) skip_page_count();
    optional(metadata, 14, thrift::int64);
    optional(metadata, 15, thrift::int32);
    if (metadata.has(16, thrift::structure)) read_size_statistics(plan);
    metadata.finish();
    if (!plan) return Chunk{};

    const u64 start = 0 < dictionary && dictionary < data ? dictionary : data;
    ok_ = ok_ && codec && type == u64(plan->leaf.physical) && size && start + size <= file_size_ &&
          entries <= max_chunk_entries;
    return Chunk{plan, start, start + size, u32(entries), 0, codec.value_or(Codec::none)};
  }

  // pyarrow refuses a minimum or a maximum that is shorter than its type.
  void read_statistics(u32 width) {
    thrift::Fields statistics{bytes_, ok_};
    const auto bound = [&](u32 id) {
      if (statistics.has(id, thrift::binary) && binary_size() < width) ok_ = false;
    };
    bound(1), bound(2);
    optional(statistics, 3, thrift::int64), optional(statistics, 4, thrift::int64);
    bound(5), bound(6);
    statistics.flag(7, false), statistics.flag(8, false);
    optional(statistics, 9, thrift::int64);
    statistics.finish();
  }

  // pyarrow refuses these where they do not fit the column.
  void read_size_statistics(const ColumnPlan* plan) {
    thrift::Fields sizes{bytes_, ok_};
    const auto histogram = [&](u32 id, u32 highest_level) {
      const u64 count = optional_list(sizes, id, thrift::int64);
      if (plan && count && count != highest_level + 1) ok_ = false;
      for (u64 left = count; ok_ && left; --left) natural(thrift::int64);
    };
    if (sizes.has(1, thrift::int64)) {
      natural(thrift::int64);
      if (plan && plan->leaf.physical != Physical::bytes) ok_ = false;
    }
    histogram(2, plan ? plan->leaf.depth() : 0);
    histogram(3, plan ? plan->leaf.value_level : 0);
    sizes.finish();
  }

  void skip_page_count() {
    thrift::Fields count{bytes_, ok_};
    for (u32 id : {1, 2, 3}) required(count, id, thrift::int32);
    count.finish();
  }

  void skip_sorting_column() {
    thrift::Fields column{bytes_, ok_};
    required(column, 1, thrift::int32);
    for (u32 id : {2, 3}) ok_ = column.has(id, thrift::yes) || column.has(id, thrift::no);
    column.finish();
  }

  static std::optional<Codec> codec_of(u64 number) {
    switch (number) {
      case 0: return Codec::none;
      case 1: return Codec::snappy;
      case 2: return Codec::gzip;
      case 6: return Codec::zstd;
      case 7: return Codec::lz4;
      default: return std::nullopt;
    }
  }

  // No number in a row group may be negative.
  u64 natural(thrift::Type type) {
    u64 zigzag = 0;
    const u32 bits = type == thrift::int64 ? 64 : type == thrift::int32 ? 32 : 16;
    ok_ = ok_ && bytes_.varint(zigzag, bits) && zigzag % 2 == 0;
    return zigzag / 2;
  }

  u64 required(thrift::Fields& fields, u32 id, thrift::Type type) {
    ok_ = fields.has(id, type);
    return natural(type);
  }

  u64 optional(thrift::Fields& fields, u32 id, thrift::Type type) {
    return fields.has(id, type) ? natural(type) : 0;
  }

  u64 binary_size() {
    u64 size = 0;
    ok_ = ok_ && thrift::skip_binary(bytes_, size);
    return size;
  }

  u64 begin_list(thrift::Type of) {
    u64 count = 0;
    u32 type = 0;
    ok_ = ok_ && thrift::begin_list(bytes_, count, type) && type == of;
    return ok_ ? count : 0;
  }

  u64 optional_list(thrift::Fields& fields, u32 id, thrift::Type of) {
    return fields.has(id, thrift::list) ? begin_list(of) : 0;
  }

  Span bytes_;
  const std::vector<const ColumnPlan*>& plans_;
  u32 leaves_;
  u64 file_size_;
  bool ok_ = true;
};

// What an accepted footer has before and after its number of rows and its row groups.
struct FooterFrame {
  Span before, after;
  u32 leaves;

  static std::optional<FooterFrame> of(Span footer, u32 leaves) {
    FooterWalk walk(footer, leaves);
    if (!walk.run() || !walk.schema.size()) return std::nullopt;
    const std::vector<const ColumnPlan*> no_plans;
    RowGroupsReader reader(Span{walk.schema.end, footer.end}, no_plans, leaves, 0);
    if (reader.run().empty()) return std::nullopt;
    return FooterFrame{Span{footer.at, walk.schema.end}, reader.rest(), leaves};
  }

  // As `RowGroupsReader::run`. Also empty if the footer has another frame.
  std::vector<std::vector<Chunk>> groups_in(Span footer, const std::vector<const ColumnPlan*>& plans,
                                            u64 file_size) const {
    if (footer.size() < before.size() || !same_bytes(before, Span{footer.at, footer.at + before.size()}))
      return {};
    RowGroupsReader reader(Span{footer.at + before.size(), footer.end}, plans, leaves, file_size);
    std::vector<std::vector<Chunk>> groups = reader.run();
    if (!same_bytes(reader.rest(), after)) groups.clear();
    return groups;
  }
};

}  // namespace datacheck
