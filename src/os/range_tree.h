#pragma once

#include "os/range.h"

namespace gpuvm::os {

// Ranges that may overlap or be equal, in the order of their beginnings, ends and insertion. It is a treap
// whose nodes know the highest end below them, so each operation takes logarithmic time. The caller owns the
// nodes, and does the locking.
class RangeTree {
 public:
  class Node {
   public:
    Range range;  // not empty, and fixed while the node is in a tree

   private:
    friend RangeTree;
    Node *left_ = nullptr, *right_ = nullptr;
    Address highest_end_ = 0;
    uint64_t serial_ = 0;
  };

  bool empty() const { return !root_; }
  void insert(Node& node);
  void erase(Node& node);

  // Among the nodes that overlap the range; null if there is none.
  Node* first_in(Range range, const Node* after = nullptr) const { return first_below(root_, range, after); }
  Node* last_in(Range range, const Node* before = nullptr) const { return last_below(root_, range, before); }

  // The last node with exactly this range, or null.
  Node* find(Range range) const;

  // `visit` may erase the node that it is given.
  template <class Visit>
  void for_each_in(Range range, Visit visit) const {
    for (Node *node = first_in(range), *next = nullptr; node; node = next) {
      next = first_in(range, node);
      visit(*node);
    }
  }

 private:
  static bool precedes(const Node& one, const Node& other);
  static bool outranks(const Node& one, const Node& other);
  static Node* updated(Node* node);
  static std::array<Node*, 2> split(Node* top, const Node& at);
  static Node* join(Node* lower, Node* upper);
  static Node* with(Node* top, Node& node);
  static Node* without(Node* top, const Node& node);
  static Node* first_below(Node* top, Range range, const Node* after);
  static Node* last_below(Node* top, Range range, const Node* before);

  Node* root_ = nullptr;
  uint64_t last_serial_ = 0;
};

}  // namespace gpuvm::os
