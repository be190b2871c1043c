// The thread that looks after a process which is not calling gpuvm: it starts sweeps, retires idle workers, and
// ends the process when the program's last thread has ended.
#pragma once

namespace gpuvm {

[[nodiscard]] bool start_housekeeper();

// Before a seccomp filter that binds every thread. It makes no system call afterwards, but to sleep.
void stop_housekeeper();

}  // namespace gpuvm
