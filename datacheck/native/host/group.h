// The chunks of one row group. Linked columns advance together, so little of either is ever held.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "chunk.h"

namespace datacheck {

struct ChunkOutcome {
  Verdict verdict;
  u32 items;
};

struct Settings {
  Isa isa;
  u64 read_size;
  u64 waiting_rows = 1 << 22;  // about how many rows, over all links, may wait for their other side
};

// For each chunk, how far reading ahead pays: to the end of the last chunk that follows it closely.
inline std::vector<u64> horizons_of(const std::vector<Chunk>& chunks) {
  constexpr u64 largest_gap = 1 << 14;
  std::vector<u64> horizons(chunks.size());
  for (u64 i = chunks.size(); i--;) {
    const bool is_followed = i + 1 < chunks.size() && chunks[i + 1].start - chunks[i].end <= largest_gap;
    horizons[i] = is_followed ? greater(horizons[i + 1], chunks[i].end) : chunks[i].end;
  }
  return horizons;
}

class GroupScreen {
 public:
  GroupScreen(const Settings& settings, const std::vector<Chunk>& chunks, Input& input, Buffers& buffers)
      : settings_(settings), reader_(settings.isa, input, buffers.pages, settings.read_size) {
    const std::vector<u64> horizons = horizons_of(chunks);
    std::unordered_map<u32, ChunkScreen*> lists;
    columns_.reserve(chunks.size());
    for (u64 i = 0; i < chunks.size(); ++i) {
      ChunkScreen& column = columns_.emplace_back(settings.isa, chunks[i], horizons[i], buffers);
      if (chunks[i].plan->nesting.is_list) lists[chunks[i].plan->leaf] = &column;
    }
    for (u64 i = 0; i < chunks.size(); ++i) {
      for (u64 j = 0; j < columns_[i].links.size(); ++j) {
        const auto other = lists.find(chunks[i].plan->links[j].other);
        if (other == lists.end()) {
          columns_[i].verdict = Verdict::partner;
          continue;
        }
        pairs_.push_back(Pair{&columns_[i], other->second, &columns_[i].links[j]});
        other->second->dependents.push_back(&columns_[i].links[j]);
      }
    }
  }

  std::vector<ChunkOutcome> run() {
    const u64 stride = greater<u64>(1, settings_.waiting_rows / greater<u64>(1, pairs_.size()));
    const auto running = [](const ChunkScreen& column) { return column.running(); };
    for (u64 goal = stride; std::any_of(columns_.begin(), columns_.end(), running); goal += stride) {
      for (ChunkScreen& column : columns_) {
        const bool is_linked = !column.links.empty() || !column.dependents.empty();
        while (column.running() && (!is_linked || column.rows() < goal)) column.step(reader_);
        if (is_linked && column.verdict != Verdict::clear) leave_dependents(column);
      }
      for (const Pair& pair : pairs_) settle(pair);
    }
    std::vector<ChunkOutcome> outcomes;
    for (const ChunkScreen& column : columns_)
      outcomes.push_back(ChunkOutcome{column.verdict, column.items()});
    return outcomes;
  }

 private:
  struct Pair {
    ChunkScreen* column;
    ChunkScreen* other;
    LinkState* state;
  };

  void settle(const Pair& pair) {
    if (pair.column->verdict == Verdict::clear && !pair.state->settle(settings_.isa)) {
      pair.column->verdict = Verdict::mismatch;
      leave_dependents(*pair.column);
    }
    if (pair.column->verdict != Verdict::clear) *pair.state = LinkState{};
  }

  void leave_dependents(const ChunkScreen& column) {
    if (column.dependents.empty()) return;
    for (const Pair& pair : pairs_) {
      if (pair.other != &column || pair.column->verdict != Verdict::clear) continue;
      pair.column->verdict = Verdict::partner;
      leave_dependents(*pair.column);
    }
  }

  Settings settings_;
  PageReader reader_;
  std::vector<ChunkScreen> columns_;
  std::vector<Pair> pairs_;
};

}  // namespace datacheck
