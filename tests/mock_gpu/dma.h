// Real pins, from io_uring's registered buffers. Like a GPU's they hold on to the pages, wherever those move
// and whatever their protection, so a pin that outlives its memory shows as wrong bytes.
#pragma once

#include <cstddef>
#include <optional>

namespace mock_gpu::dma {

// Nothing if Linux refuses: it may lack io_uring, or count the pages against RLIMIT_MEMLOCK.
std::optional<unsigned> pin(const char* first, size_t bytes);
void unpin(unsigned pin);
bool is_available();

// `pinned` is where those bytes were when they were pinned. Both abort if the pin is gone.
void read(unsigned pin, const char* pinned, char* into, size_t bytes);
void write(unsigned pin, const char* pinned, const char* from, size_t bytes);

}  // namespace mock_gpu::dma
