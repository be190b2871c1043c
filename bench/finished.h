// Habits of finished programs. The host makes every input and reads every result, so no transfer can be
// dropped, and it allocates and first touches its arrays while the clock runs.
#pragma once

#include "bench/workspace.h"

namespace bench {

void frames(Workspace& work);
void frames_reused(Workspace& work);
void frames_pinned(Workspace& work);

void frames_resized(Workspace& work);
void frames_resized_pinned(Workspace& work);

void results(Workspace& work);
void results_kept(Workspace& work);
void results_pinned(Workspace& work);

}  // namespace bench
