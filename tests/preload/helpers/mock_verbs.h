// The functions of libibverbs that register memory.
#pragma once

#include <cstddef>
#include <cstdint>

struct Region {
  void* address;
  size_t length;
};

struct RegionAttributes {
  size_t length;
  int access;
  uint64_t mask, device_address;
  void* address;
};

// The mock refuses to register without any access.
constexpr int local_write = 1, change_translation = 1, has_address = 2;

extern "C" {
Region* ibv_reg_mr(void* domain, void* address, size_t length, int access);
Region* ibv_reg_mr_iova(void* domain, void* address, size_t length, uint64_t device_address, int access);
Region* ibv_reg_mr_iova2(void* domain, void* address, size_t length, uint64_t device_address, int access);
Region* ibv_reg_mr_ex(void* domain, RegionAttributes* attributes);
int ibv_rereg_mr(Region* region, int flags, void* domain, void* address, size_t length, int access);

// Of a library that is linked with the mock.
Region* register_linked(void* address, size_t length);
Region* registered_at_load();
}
