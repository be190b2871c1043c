// One call of the program's, on its way to the driver.
#pragma once

#include "hooks/cuda/duties.h"
#include "hooks/cuda/front_end.h"
#include "hooks/cuda/functions.h"

namespace gpuvm::hooks::cuda {

struct Call {
  static constexpr size_t in_registers = 6;

  // The upper half of an argument that is really an int is garbage.
  Address& operator[](size_t index) const { return words[index < in_registers ? index : index + 1]; }
  template <class Target>
  Target* pointer(size_t index) const {
    return reinterpret_cast<Target*>((*this)[index]);
  }
  const void* caller() const { return reinterpret_cast<const void*>(words[in_registers]); }

  bool names_stream() const { return function.signature.find('q') != std::string_view::npos; }
  // As gpuvm's own calls have to name it.
  Stream stream() const;

  // The real call. Shadows yield if it finds no memory.
  int forward() const;

  const Function& function;
  Address* words;                  // the registers, the return address, and the stack
  std::array<double, 2> floats{};  // which an unknown function may have
};

}  // namespace gpuvm::hooks::cuda
