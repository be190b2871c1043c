#include "stats/tables.h"

#include <algorithm>

#include "os/hash.h"
#include "stats/site_scope.h"

namespace gpuvm {
namespace {

// The index of the entry with this hash, which `fill` completes if it is new.
template <class Table, class Fill>
size_t find_or_claim(Table& table, uint64_t hash, Fill fill) {
  constexpr size_t most_probes = 64;
  const uint64_t key = hash | 1;
  for (size_t probe = 0; probe < most_probes; ++probe) {
    const size_t index = 1 + (key + probe) % (table.size() - 1);
    uint64_t owner = table[index].key;
    if (owner == 0 && table[index].key.compare_exchange_strong(owner, key))
      fill(table[index]);
    else if (owner != key)
      continue;
    return index;
  }
  return 0;
}

template <size_t size>
void store(std::string_view text, std::array<char, size>& letters) {
  std::copy_n(text.begin(), std::min(text.size(), size - 1), letters.begin());
}

}  // namespace

uint32_t find_module(std::string_view path) {
  return find_or_claim(recording->modules, os::hash(path),
                       [&](Recording::Module& module) { store(path, module.path); });
}

uint32_t find_function(uint32_t module, std::string_view name) {
  return find_or_claim(recording->functions, os::hash(name, os::hash_of(module)),
                       [&](Recording::ScriptFunction& function) {
                         function.module = module;
                         store(name, function.name);
                       });
}

StackId find_stack(const Recording::Frames& frames) {
  return find_or_claim(recording->stacks, os::hash_of(frames),
                       [&](Recording::Stack& stack) { stack.frames = frames; });
}

SiteId find_site(std::string_view call, StackId stack) {
  return find_or_claim(recording->sites, os::hash(call, os::hash_of(stack)), [&](Recording::Site& site) {
    store(call, site.call);
    site.stack = stack;
  });
}

}  // namespace gpuvm
