// The whole host screen on two chunks, the second perhaps linked to the first. It must stay inside its
// buffers, and clear the same chunks with any instruction set and window. seeds.py shows the form of an
// input.
#include <cstdlib>
#include <vector>

#include "host/footer.h"
#include "host/group.h"

using namespace datacheck;

namespace {

struct Choices {
  u8 kind, nesting, codec, nulls, values, lengths, padding, link;
  u16 entries, bytes;
};

class Memory final : public Input {
 public:
  explicit Memory(Span file) : file_(file) {}

  u64 read(u64 offset, u8* into, u64 size) override {
    if (offset >= file_.size()) return 0;
    size = lesser(size, file_.size() - offset);
    std::memcpy(into, file_.at + offset, size);
    return size;
  }

  // zstd itself is not under test, so every stream stands for zeros.
  const u8* expand_zstd(Span stored, u32 size) override {
    if (size > 1 << 20) return nullptr;
    const std::vector<u8> read(stored.at, stored.end);
    u8* zeros = zeros_.fresh(size);
    std::memset(zeros, 0, size);
    return zeros;
  }

 private:
  Span file_;
  Buffer<u8> zeros_;
};

// The set of 0 to 63, laid out as schema/members.py does it.
MemberTable small_set() {
  static const std::vector<u64> slots = [] {
    std::vector<u64> hashes, slots;
    for (u64 key = 0; key < 64; ++key) hashes.push_back(MemberTable::scramble(key));
    std::sort(hashes.begin(), hashes.end());
    for (u64 hash : hashes) slots.resize(greater<u64>(slots.size(), hash >> 57) + 1, hash);
    return slots;
  }();
  return MemberTable{slots.data(), slots.size(), 57};
}

ColumnPlan plan_of(u32 leaf, const Choices& choices) {
  static const u64 allowed_integer = u64(-100), allowed_float = reinterpret<u64>(-100.0);
  ColumnPlan plan{};
  plan.leaf = leaf;
  plan.kind = Kind(choices.kind % 6);
  const bool floats = plan.kind >= Kind::float32, is_list = choices.nesting & 1, has_set = choices.values & 2;
  plan.nesting = Nesting{is_list, u32(choices.nesting >> 1 & 1), u32(is_list && choices.nesting & 4)};
  plan.accepts_null_rows = !(choices.nulls & 1);
  plan.accepts_null_elements = !(choices.nulls & 2);
  plan.shortest = choices.lengths & 3;
  plan.longest = choices.lengths >> 2 ? choices.lengths >> 2 : no_length;

  const u64 high = has_set ? 63 : choices.values & 1 ? 1000 : no_length;
  plan.values.high = floats ? reinterpret<u64>(double(high)) : high;
  plan.values.whole = floats && (has_set || choices.values & 4);
  plan.values.accepts_nan = floats && choices.values & 8;
  plan.values.allow = floats ? &allowed_float : &allowed_integer;
  plan.values.allow_count = choices.values >> 4 & 1;
  if (has_set) plan.values.members = small_set();

  plan.has_padding = is_list && choices.padding;
  plan.side = Side(choices.padding % 3);
  plan.least_ids = choices.padding >> 6;
  const LinkKind link = is_list ? LinkKind(choices.link % 3) : LinkKind::sum;
  if (leaf && choices.link && (!floats || link == LinkKind::same_length))
    plan.links.push_back(Link{0, link, bool(choices.link & 64), !(choices.link & 128)});
  if (plan.describes_lengths()) plan.accepts_null_elements = false;
  return plan;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  constexpr size_t preamble = sizeof(u16) + 2 * sizeof(Choices);
  FooterWalk(Span{data, data + size}, 2).run();
  if (size < preamble) return 0;
  ColumnPlan plans[2];
  std::vector<Chunk> chunks;
  for (u32 leaf = 0; leaf < 2; ++leaf) {
    const Choices choices = load<Choices>(data + sizeof(u16) + leaf * sizeof(Choices));
    const u64 start = leaf ? chunks[0].end : preamble;
    plans[leaf] = plan_of(leaf, choices);
    chunks.push_back(Chunk{&plans[leaf], start, start + choices.bytes, greater<u32>(1, choices.entries),
                           load<u16>(data), Codec(choices.codec % 3)});
  }

  Memory file(Span{data, data + size});
  Buffers buffers;
  const auto first = GroupScreen(Settings{best_isa(), 1 << 20}, chunks, file, buffers).run();
  const auto second = GroupScreen(Settings{Isa::portable, 1500, 7}, chunks, file, buffers).run();
  for (u32 leaf = 0; leaf < 2; ++leaf) {
    const bool clear = first[leaf].verdict == Verdict::clear;
    if (clear != (second[leaf].verdict == Verdict::clear)) std::abort();
    if (clear && first[leaf].items != second[leaf].items) std::abort();
  }
  return 0;
}
