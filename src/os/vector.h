#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "os/arena.h"

namespace gpuvm::os {

// A growing array in the arena.
template <class Item>
class Vector {
 public:
  constexpr Vector() = default;
  Vector(Vector&& other) noexcept { swap(other); }
  Vector& operator=(Vector&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Vector() {
    clear();
    deallocate(items_, capacity_ * sizeof(Item));
  }

  Item* begin() const { return items_; }
  Item* end() const { return items_ + size_; }
  Item* data() const { return items_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Item& operator[](size_t index) const { return items_[index]; }
  Item& back() const { return items_[size_ - 1]; }

  Item& push_back(Item item) {
    if (size_ == capacity_) grow();
    return *new (items_ + size_++) Item(std::move(item));
  }

  Item pop_back() {
    Item last = std::move(back());
    erase(end() - 1, end());
    return last;
  }

  void insert(size_t index, Item item) {
    push_back(std::move(item));
    std::rotate(items_ + index, end() - 1, end());
  }

  void erase(Item* first, Item* last) {
    if (first == last) return;
    const size_t erased = last - first;
    std::destroy(std::move(last, end(), first), end());
    size_ -= erased;
  }
  void erase(Item* item) { erase(item, item + 1); }

  template <class Predicate>
  void erase_if(Predicate unwanted) {
    erase(std::remove_if(begin(), end(), unwanted), end());
  }

  // The first match, or null.
  template <class Predicate>
  Item* find_if(Predicate wanted) const {
    Item* found = std::find_if(begin(), end(), wanted);
    return found == end() ? nullptr : found;
  }

  // New items are zero.
  void resize(size_t size) {
    if (size < size_) erase(begin() + size, end());
    while (size_ < size) push_back({});
  }

  void clear() { erase(begin(), end()); }

 private:
  void swap(Vector& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  void grow() {
    Vector larger;
    larger.capacity_ = std::max<uint32_t>(2 * capacity_, 1);
    larger.items_ = static_cast<Item*>(allocate_surely(larger.capacity_ * sizeof(Item)));
    larger.size_ = size_;
    std::uninitialized_move(begin(), end(), larger.items_);
    swap(larger);
  }

  Item* items_ = nullptr;
  uint32_t size_ = 0;
  uint32_t capacity_ = 0;
};

// A global that is never destroyed: other threads and later exit handlers still use the runtime.
template <class Object>
union NeverDestroyed {
  constexpr NeverDestroyed() : object() {}
  ~NeverDestroyed() {}
  Object* operator->() { return &object; }
  Object& operator*() { return object; }
  Object object;
};

}  // namespace gpuvm::os
