// Any bytes, as the levels, dictionary and prefixes that the sizes of rows are read from.
#include <cstdint>

#include "host/sizes.h"
#include "require.h"

using namespace datacheck;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 4) return 0;
  const u32 width = 1 + data[0] % 4, block = 1 + data[1], entries = load<uint16_t>(data + 2);
  const Span bytes{data + 4, data + size};

  std::vector<u32> starts((entries + block - 1) / block), expected(starts.size());
  const bool is_well_formed = count_row_starts(Runs{bytes, width, entries}, block, starts.data());
  Runs levels{bytes, width, entries};
  u32 entry = 0;
  for (Run run; levels.next(run);)
    for (u32 i = 0; i < run.count; ++i)
      expected[entry++ / block] += !(run.bits ? packed_number(run.bits, i, width) : run.value);
  require(is_well_formed == (entry == entries) && starts == expected);

  require(longest_text(bytes) <= bytes.size());
  longest_prefix(bytes);
  return 0;
}
