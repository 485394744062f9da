// The loops of `_counting`, and the table of members, must stay inside their buffers and agree with plain
// code. An input is a byte of choices, two bytes for the bins, and then numbers.
#include "host/counting.h"

#include <cfloat>
#include <cmath>
#include <map>

#include "host/members.h"
#include "host/merge.h"
#include "host/survey.h"
#include "host/text_counts.h"
#include "host/totals.h"
#include "require.h"

using namespace datacheck;

namespace {

template <class T> std::vector<T> numbers_in(Span bytes) {
  std::vector<T> numbers;
  for (; bytes.size() >= sizeof(T); bytes.at += sizeof(T)) numbers.push_back(load<T>(bytes.at));
  return numbers;
}

template <class T> void check_bins(const std::vector<T>& values, u32 scale, u32 extent) {
  const bool counts_ids = !is_float<T> && scale >= 128;
  const i64 exponent = is_float<T> ? i64(scale) - 128 : counts_ids ? 0 : scale % 64;
  const i64 first = counts_ids ? 0 : std::is_signed_v<T> ? -i64(extent % 7) : extent % 7;
  const Bins bins{exponent, u64(first), extent * 13ull};
  std::vector<Count> counts(bins.size), expected(bins.size);
  std::vector<T> outside(values.size());
  const u64 missed = count_into(values.data(), values.size(), bins, counts.data(), outside.data());
  u64 found = 0;
  for (T value : values) {
    const long double place = std::floor(std::ldexp(static_cast<long double>(value), int(-exponent))) - first;
    if (place >= 0 && place < bins.size)
      ++expected[u64(place)];
    else
      require(found < missed && !std::memcmp(&outside[found++], &value, sizeof value));
  }
  require(counts == expected && found == missed);
}

// Whole pages are summed as single values are, and adding the opposites leaves nothing.
template <class T> void check_total(const std::vector<T>& values) {
  for (Isa isa : {Isa::portable, best_isa()}) {
    ExactTotal whole, singly;
    whole.add_all<T>(isa, reinterpret_cast<const u8*>(values.data()), u32(values.size()));
    for (T value : values) singly.add_times(value, 1);
    const std::vector<Term> ours = whole.terms(), theirs = singly.terms();
    require(whole.finite == singly.finite && ours.size() == theirs.size());
    for (u64 i = 0; i < ours.size(); ++i)
      require(ours[i].high == theirs[i].high && ours[i].low == theirs[i].low);
    if constexpr (is_float<T>) {
      for (T value : values) whole.add_times(-value, 1);
      require(whole.terms().empty());
    }
  }
}

// A sum in binary digits and a last carry, which do not depend on how it was split into terms.
std::vector<i64> digits_of(const std::vector<Term>& terms) {
  constexpr i32 least = -1075;
  std::vector<i64> digits(2400);
  for (const Term& term : terms) {
    i64* const place = &digits[term.exponent - least];
    place[0] += u32(term.low), place[32] += term.low >> 32;
    place[64] += u32(term.high), place[96] += term.high >> 32;
  }
  for (u64 at = 0; at + 1 < digits.size(); digits[at++] &= 1) digits[at + 1] += digits[at] >> 1;
  return digits;
}

template <class T> void check_survey(const std::vector<T>& values) {
  std::vector<T> finite;
  std::vector<Count> expected(steps);
  ExactTotal total;
  for (T value : values) {
    if (!std::isfinite(double(value))) continue;
    finite.push_back(value);
    total.add_times(value, 1);
    const float near = is_float<T> ? float(std::clamp<double>(value, -FLT_MAX, FLT_MAX)) : float(value);
    ++expected[reinterpret<u32>(near) >> step_shift];
  }
  for (Isa isa : {Isa::portable, best_isa()}) {
    std::vector<Count> magnitudes(steps);
    const Survey<T> survey(isa, values.data(), values.size(), magnitudes.data());
    require(survey.finite == finite.size() && magnitudes == expected);
    require(digits_of(survey.terms()) == digits_of(total.terms()));
    const auto [low, high] = std::minmax_element(finite.begin(), finite.end());
    require(finite.empty() || (survey.low() == *low && survey.high() == *high));
  }
}

// Each string is an allocation of its own, so that a read past its end shows. `kinds` makes them repeat.
void check_texts(Span bytes, u32 longest, u32 kinds) {
  std::vector<std::vector<u8>> texts;
  std::map<std::vector<u8>, i64> expected, found;
  while (bytes.size()) {
    const u64 size = *bytes.at++ % (longest % 48 + 1);
    std::vector<u8>& text = texts.emplace_back(bytes.at, bytes.at + lesser(size, bytes.size()));
    bytes.at += text.size();
    for (u8& byte : text) byte %= kinds + 1;
    expected[text] += texts.size();
  }
  TextCounts table;
  const auto text = [&](u64 at) { return Span{texts[at].data(), texts[at].data() + texts[at].size()}; };
  table.add(texts.size(), text, [](u64 at) { return at + 1; });
  for (u64 at = 0; at < table.counts.size(); ++at)
    found[{table.bytes.begin() + table.offsets[at], table.bytes.begin() + table.offsets[at + 1]}] =
        table.counts[at];
  require(found == expected && table.counts.size() == expected.size());
}

template <class Bits> struct Tallied {
  std::vector<Bits> keys, counts;

  bool equals(const std::map<Bits, Bits>& expected) const {
    std::vector<std::pair<const Bits, Bits>> pairs;
    for (u64 i = 0; i < keys.size(); ++i) pairs.emplace_back(keys[i], counts[i]);
    return std::equal(pairs.begin(), pairs.end(), expected.begin(), expected.end());
  }
};

template <class Bits> Tallied<Bits> tally(std::vector<Bits> keys) {
  std::vector<Bits> counts(keys.size());
  const auto [low, high] = std::minmax_element(keys.begin(), keys.end());
  const u64 size = count_distinct<Bits>(keys.data(), keys.size(), *low, *high - *low, counts.data());
  return {{keys.begin(), keys.begin() + size}, {counts.begin(), counts.begin() + size}};
}

// Short numbers are spread out, so that a small input has enough keys for several stretches of a merge.
template <class Bits, class Stored> void check_repeats(Span bytes, u32 shift, u32 cut) {
  std::vector<Bits> keys;
  std::map<Bits, Bits> expected;
  for (Stored number : numbers_in<Stored>(bytes)) ++expected[keys.emplace_back(Bits(number) << shift % 32)];
  if (keys.size() < 2) return;
  require(tally(keys).equals(expected));

  const auto middle = keys.begin() + 1 + cut * (keys.size() - 1) / 256;
  const Tallied<Bits> left = tally<Bits>({keys.begin(), middle}), right = tally<Bits>({middle, keys.end()});
  const u64 room = left.keys.size() + right.keys.size();
  Tallied<Bits> both{std::vector<Bits>(room), std::vector<Bits>(room)};
  const Merge<Bits, Bits> merge{left.keys.data(), right.keys.data(), left.counts.data(), right.counts.data()};
  both.keys.resize(merge.run(left.keys.size(), right.keys.size(), both.keys.data(), both.counts.data()));
  require(both.equals(expected));
}

void check_members(const std::vector<u64>& keys) {
  const u64 shift = 64 - (64 - __builtin_clzll(keys.size() * 3 / 2 | 1));
  std::vector<u64> slots((~0ull >> shift) + 3);
  const u64 size = fill_member_table(keys.data(), keys.size(), shift, slots.data(), slots.size());
  if (!size) return;
  const MemberTable table{slots.data(), size, shift};
  for (u64 key : keys) {
    const bool has_next = std::find(keys.begin(), keys.end(), key + 1) != keys.end();
    require(table.holds_hash(MemberTable::scramble(key)) &&
            table.holds_hash(MemberTable::scramble(key + 1)) == has_next);
  }
}

template <class T> void check_numbers(Span bytes, u32 scale, u32 extent) {
  check_bins(numbers_in<T>(bytes), scale, extent);
  check_total(numbers_in<T>(bytes));
  check_survey(numbers_in<T>(bytes));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  if (size < 3) return 0;
  const Span bytes{data + 3, data + size};
  const u32 scale = data[1], extent = data[2];
  switch (data[0] % 14) {
    case 0: check_numbers<i8>(bytes, scale, extent); break;
    case 1: check_numbers<u16>(bytes, scale, extent); break;
    case 2: check_numbers<i32>(bytes, scale, extent); break;
    case 3: check_numbers<u32>(bytes, scale, extent); break;
    case 4: check_numbers<i64>(bytes, scale, extent); break;
    case 5: check_numbers<u64>(bytes, scale, extent); break;
    case 6: check_numbers<float>(bytes, scale, extent); break;
    case 7: check_numbers<double>(bytes, scale, extent); break;
    case 8: check_repeats<u32, u8>(bytes, scale, extent); break;
    case 9: check_repeats<u32, u16>(bytes, scale, extent); break;
    case 10: check_repeats<u64, u16>(bytes, scale, extent); break;
    case 11: check_repeats<u64, u64>(bytes, scale, extent); break;
    case 12: check_texts(bytes, scale, extent); break;
    default: check_members(numbers_in<u64>(bytes));
  }
  return 0;
}
