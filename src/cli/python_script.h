// Running a .py file as `python script.py` would.
#pragma once

#include "cli/supervisor.h"

namespace gpuvm::cli {

// Puts the user's Python before a script that cannot run by itself. Any other command comes back as it is.
Words with_interpreter(Words command);

}  // namespace gpuvm::cli
