#pragma once

#include <cstddef>

enum class Direction { to_device, to_host };

extern "C" void cudaMemcpy(void* to, const void* from, size_t bytes, Direction direction);
