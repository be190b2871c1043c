// Linux hands an address out again only after it was given up. ThreadSanitizer sees neither gpuvm's raw system
// calls nor the dynamic loader's, and would take the old and the new pages for the same memory. These tell it,
// and do nothing in other builds.
#pragma once

namespace gpuvm::os {

void before_giving_up_addresses();
void after_getting_addresses();

}  // namespace gpuvm::os
