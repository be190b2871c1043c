#include "mock_verbs.h"

#include <cerrno>

namespace {

Region* make(void* address, size_t length, int access) {
  if (access) return new Region{address, length};
  errno = EINVAL;
  return nullptr;
}

}  // namespace

Region* ibv_reg_mr(void*, void* address, size_t length, int access) { return make(address, length, access); }
Region* ibv_reg_mr_iova(void*, void* address, size_t length, uint64_t, int access) {
  return make(address, length, access);
}
Region* ibv_reg_mr_iova2(void*, void* address, size_t length, uint64_t, int access) {
  return make(address, length, access);
}
Region* ibv_reg_mr_ex(void*, RegionAttributes* attributes) {
  return make(attributes->address, attributes->length, attributes->access);
}
int ibv_rereg_mr(Region* region, int flags, void*, void* address, size_t length, int access) {
  if (flags & change_translation) *region = {address, length};
  return access ? 0 : -1;
}
