// The chunks of one row group. Columns that are compared advance together, so little of either is ever held.
#pragma once

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <vector>

#include "chunk.h"

namespace datacheck {

struct Settings {
  Isa isa;
  u64 read_size;
  u64 waiting_rows = 1 << 22;  // about how many rows, over all links, may wait for their other side
  u32 most_candidates = 0;     // in each chunk
  u64 kept_bytes = 0;          // of expanded pages, for the cut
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
  // The chunks are in the order of their leaves.
  GroupScreen(const Settings& settings, const std::vector<Chunk>& chunks, Input& input, Buffers& buffers)
      : settings_(settings),
        buffers_(buffers),
        reader_(settings.isa, input, buffers.pages, settings.read_size) {
    const std::vector<u64> horizons = horizons_of(chunks);
    std::unordered_map<u32, ChunkScreen*> lists;
    for (u64 i = 0; i < chunks.size(); ++i) {
      const ColumnPlan& plan = *chunks[i].plan;
      ChunkScreen& column =
          columns_.emplace_back(settings.isa, chunks[i], horizons[i], settings.most_candidates, buffers);
      if (plan.leaf.depth() == 1) lists[plan.leaf.index] = &column;
      if (!plan.follows_sibling) continue;
      if (i && chunks[i - 1].plan->leaf.index + 1 == plan.leaf.index)
        join_siblings(columns_[i - 1], column, plan.fork);
      else
        column.leave(Verdict::partner);
    }
    for (u64 i = 0; i < chunks.size(); ++i) {
      for (u64 j = 0; j < columns_[i].links.size(); ++j) {
        const auto other = lists.find(chunks[i].plan->links[j].other);
        if (other == lists.end()) {
          columns_[i].leave(Verdict::partner);
          continue;
        }
        pairs_.push_back(Pair{&columns_[i], other->second, &columns_[i].links[j]});
        other->second->dependents.push_back(&columns_[i].links[j]);
      }
      for (const TokenTest& test : chunks[i].plan->token_tests) bind(test, columns_[i], lists);
    }
  }

  std::vector<ChunkOutcome> run() {
    const u64 stride =
        greater<u64>(1, settings_.waiting_rows / greater<u64>(1, pairs_.size() + siblings_.size()));
    const auto running = [](const ChunkScreen& column) { return column.running(); };
    for (u64 goal = stride; std::any_of(columns_.begin(), columns_.end(), running); goal += stride) {
      for (ChunkScreen& column : columns_)
        if (!column.tokens) advance(column, goal, stride);
      advance_tokens(goal);
      settle();
    }
    // A suspect may be too wide for its type, and was then compared as another number than pyarrow reads.
    for (const auto& [column, partner] : token_pairs_) column->candidates.add_all(partner->candidates);
    std::vector<ChunkOutcome> outcomes;
    for (ChunkScreen& column : columns_) {
      outcomes.push_back(column.take_outcome());
      outcomes.back().trail.store = store_;
    }
    return outcomes;
  }

 private:
  // With fewer candidates in a chunk, the cut touches so few pages that it can expand them again.
  static constexpr u64 candidates_worth_keeping_pages = 2;

  struct Pair {
    ChunkScreen* column;
    ChunkScreen* other;
    LinkState* state;
  };

  struct Siblings {
    ChunkScreen* columns[2];
    ForkState state;
  };

  void join_siblings(ChunkScreen& first, ChunkScreen& second, Fork fork) {
    ForkState& state = siblings_.emplace_back(Siblings{{&first, &second}, ForkState{fork, {}}}).state;
    first.forks.emplace_back(&state, 0);
    second.forks.emplace_back(&state, 1);
  }

  void bind(const TokenTest& test, ChunkScreen& column, const std::unordered_map<u32, ChunkScreen*>& lists) {
    const auto queue_of = [&](ChunkScreen* read) -> const TokenQueue* {
      if (!read || !read->can_feed_tokens()) {
        column.leave(Verdict::partner);
        return nullptr;
      }
      if (!read->tokens) add_token_column(*read);
      const std::pair<ChunkScreen*, ChunkScreen*> pair{&column, read};
      if (read != &column && !std::count(token_pairs_.begin(), token_pairs_.end(), pair))
        token_pairs_.push_back(pair);
      return read->tokens;
    };
    const auto list_at = [&](u32 leaf) { return lists.count(leaf) ? lists.at(leaf) : nullptr; };
    const TokenQueue *own = queue_of(&column), *ids = queue_of(list_at(test.ids));
    const TokenQueue* mask = test.mask ? queue_of(list_at(*test.mask)) : nullptr;
    if (!column.is_left()) token_tests_.tests.push_back({&test, own, ids, mask, &column.candidates});
  }

  void add_token_column(ChunkScreen& column) {
    std::deque<TokenQueue>& kept = buffers_.token_queues;
    TokenQueue& queue =
        kept.size() > token_columns_.size() ? kept[token_columns_.size()] : kept.emplace_back();
    queue.clear();
    column.feed(queue);
    token_columns_.push_back(&column);
    token_tests_.queues.push_back(&queue);
  }

  // The column that is furthest behind goes next, so that little more than a page of each has to wait.
  void advance_tokens(u64 goal) {
    const auto is_left = [](const ChunkScreen* column) { return column->is_left(); };
    while (std::none_of(token_columns_.begin(), token_columns_.end(), is_left)) {
      ChunkScreen* next = nullptr;
      for (ChunkScreen* column : token_columns_)
        if (column->running() && (!next || column->rows() < next->rows())) next = column;
      if (!next || next->rows() >= goal) return;
      step(*next);
      if (!next->is_left()) token_tests_.settle(settings_.isa);
    }
    leave_partners();
  }

  void step(ChunkScreen& column) {
    column.step(reader_);
    if (!store_ && !column.is_left() && column.candidates.size() >= candidates_worth_keeping_pages)
      keep_pages();
  }

  // A column that is compared with another stops at the row `goal`, or once it is `stride` ahead of a
  // sibling.
  void advance(ChunkScreen& column, u64 goal, u64 stride) {
    const bool is_linked = !column.links.empty() || !column.dependents.empty() || !column.forks.empty();
    const auto is_far_ahead = [&](const auto& fork) {
      return fork.first->sides[fork.second].size() >= stride;
    };
    const auto must_wait = [&] {
      return column.rows() >= goal || std::any_of(column.forks.begin(), column.forks.end(), is_far_ahead);
    };
    while (column.running() && !(is_linked && must_wait())) step(column);
    if (is_linked && column.is_left()) leave_partners();
  }

  void keep_pages() {
    std::shared_ptr<PageStore>& store = buffers_.store;
    if (store.use_count() != 1 || store->capacity() != settings_.kept_bytes)
      store = std::make_shared<PageStore>(settings_.kept_bytes);
    store->clear();
    store_ = store;
    reader_.keep_in(store.get());
  }

  void settle() {
    for (const Pair& pair : pairs_)
      if (!pair.column->is_left()) pair.state->settle(settings_.isa, pair.column->candidates);
    for (Siblings& siblings : siblings_) {
      bool agree = siblings.state.settle();
      for (u32 side : {0, 1})
        if (!siblings.columns[side]->running() && siblings.state.sides[1 - side].size()) agree = false;
      if (!agree && !siblings.columns[0]->is_left() && !siblings.columns[1]->is_left())
        siblings.columns[1]->leave(Verdict::malformed);
    }
    leave_partners();
    for (const Pair& pair : pairs_)
      if (pair.column->is_left()) *pair.state = LinkState{};
  }

  // A column is left with the one that it is checked against, and a struct's leaves are decoded together.
  // All token columns are left together too, as a row is tested only once every one of them has reached it.
  void leave_partners() {
    bool changed = true;
    const auto follow = [&](ChunkScreen* column, const ChunkScreen* partner) {
      if (column->is_left() || !partner->is_left()) return;
      column->leave(Verdict::partner);
      changed = true;
    };
    while (std::exchange(changed, false)) {
      for (const Pair& pair : pairs_) follow(pair.column, pair.other);
      for (ChunkScreen* column : token_columns_)
        for (const ChunkScreen* other : token_columns_) follow(column, other);
      for (const Siblings& each : siblings_) follow(each.columns[1], each.columns[0]);
      for (auto each = siblings_.rbegin(); each != siblings_.rend(); ++each)
        follow(each->columns[0], each->columns[1]);
    }
  }

  Settings settings_;
  Buffers& buffers_;
  PageReader reader_;
  std::shared_ptr<PageStore> store_;
  std::deque<ChunkScreen> columns_;
  std::vector<Pair> pairs_;
  std::deque<Siblings> siblings_;
  TokenTests token_tests_;
  std::vector<ChunkScreen*> token_columns_;
  // Each is a column with token tests, and another column that those tests read.
  std::vector<std::pair<ChunkScreen*, ChunkScreen*>> token_pairs_;
};

}  // namespace datacheck
