// The words in which users read why gpuvm did what it did.
#pragma once

#include "stats/counter_ids.h"

namespace gpuvm {

// To follow "passed through: ".
const char* describe(Bypass reason);

// What ended protection, such as "a fork".
const char* describe(Need need);

inline bool ends_protection(Need need) { return need != Need::host && need != Need::exit; }

}  // namespace gpuvm
