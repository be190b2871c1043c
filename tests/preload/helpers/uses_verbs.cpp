#include <cstdlib>

#include "mock_verbs.h"

namespace {

constexpr size_t bytes = 4 << 20;
Region* const at_load = register_linked(malloc(bytes), bytes);

}  // namespace

Region* register_linked(void* address, size_t length) {
  return ibv_reg_mr(nullptr, address, length, local_write);
}
Region* registered_at_load() { return at_load; }
