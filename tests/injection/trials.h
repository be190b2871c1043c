// Runs the scenario in a new process for each point at which a call can fail.
#pragma once

#include <cstdint>

#include "injection/scenario.h"

namespace injection {

enum class Lasting : uint8_t { once, permanently };

// The worst that may come of it. Each allows those before it, and none allows a wrong byte or a hang.
enum class Allowed : uint8_t { nothing, error_code, abort_with_reason };

// Counts a call of the kind under trial, in any process. Whether it is to fail.
bool next_call_fails();

void try_each_point(const char* kind, Lasting lasting, Allowed allowed, Scenario scenario = run_scenario);

}  // namespace injection
