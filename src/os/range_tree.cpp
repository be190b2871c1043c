#include "os/range_tree.h"

#include <tuple>

namespace gpuvm::os {
namespace {

uint64_t scrambled(uint64_t number) {
  for (int round = 0; round < 2; ++round) number = (number ^ number >> 29) * 0x9e37'79b9'7f4a'7c15;
  return number;
}

}  // namespace

bool RangeTree::precedes(const Node& one, const Node& other) {
  return std::tie(one.range.begin, one.range.end, one.serial_) <
         std::tie(other.range.begin, other.range.end, other.serial_);
}

bool RangeTree::outranks(const Node& one, const Node& other) {
  return scrambled(one.serial_) > scrambled(other.serial_);
}

RangeTree::Node* RangeTree::updated(Node* node) {
  node->highest_end_ = node->range.end;
  for (const Node* child : {node->left_, node->right_})
    if (child) node->highest_end_ = std::max(node->highest_end_, child->highest_end_);
  return node;
}

std::array<RangeTree::Node*, 2> RangeTree::split(Node* top, const Node& at) {
  if (!top) return {};
  if (precedes(*top, at)) {
    const auto [lower, upper] = split(top->right_, at);
    top->right_ = lower;
    return {updated(top), upper};
  }
  const auto [lower, upper] = split(top->left_, at);
  top->left_ = upper;
  return {lower, updated(top)};
}

RangeTree::Node* RangeTree::join(Node* lower, Node* upper) {
  if (!lower || !upper) return lower ? lower : upper;
  if (outranks(*lower, *upper)) {
    lower->right_ = join(lower->right_, upper);
    return updated(lower);
  }
  upper->left_ = join(lower, upper->left_);
  return updated(upper);
}

RangeTree::Node* RangeTree::with(Node* top, Node& node) {
  if (!top || outranks(node, *top)) {
    const auto [lower, upper] = split(top, node);
    node.left_ = lower;
    node.right_ = upper;
    return updated(&node);
  }
  Node*& side = precedes(node, *top) ? top->left_ : top->right_;
  side = with(side, node);
  return updated(top);
}

RangeTree::Node* RangeTree::without(Node* top, const Node& node) {
  if (top == &node) return join(top->left_, top->right_);
  Node*& side = precedes(node, *top) ? top->left_ : top->right_;
  side = without(side, node);
  return updated(top);
}

void RangeTree::insert(Node& node) {
  node.serial_ = ++last_serial_;
  root_ = with(root_, node);
}

void RangeTree::erase(Node& node) { root_ = without(root_, node); }

RangeTree::Node* RangeTree::first_below(Node* top, Range range, const Node* after) {
  for (; top && top->highest_end_ > range.begin; top = top->right_) {
    if (after && !precedes(*after, *top)) continue;
    if (Node* found = first_below(top->left_, range, after)) return found;
    if (top->range.overlaps(range)) return top;
    if (top->range.begin >= range.end || range.empty()) break;
  }
  return nullptr;
}

RangeTree::Node* RangeTree::last_below(Node* top, Range range, const Node* before) {
  for (; top && top->highest_end_ > range.begin && !range.empty(); top = top->left_) {
    if (top->range.begin >= range.end || (before && !precedes(*top, *before))) continue;
    if (Node* found = last_below(top->right_, range, before)) return found;
    if (top->range.overlaps(range)) return top;
  }
  return nullptr;
}

RangeTree::Node* RangeTree::find(Range range) const {
  Node* found = nullptr;
  for (Node* node = root_; node;) {
    if (node->range == range) found = node;
    const bool above = std::tie(node->range.begin, node->range.end) > std::tie(range.begin, range.end);
    node = above ? node->left_ : node->right_;
  }
  return found;
}

}  // namespace gpuvm::os
