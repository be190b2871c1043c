// What gpuvm costs a program that has made large transfers and is then busy in small allocations.
#pragma once

#include <string>

namespace bench {

void compare_small_mallocs(const std::string& policy, unsigned pairs);
void serve_small_mallocs();

}  // namespace bench
