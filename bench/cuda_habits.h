// The ways in which programs on CUDA's frameworks move data, each beside what an expert would write.
#pragma once

#include "bench/cuda_workspace.h"

namespace bench {

// x = (x.cuda() + w.cuda()).cpu()
void cuda_chain(CudaWorkspace& work);
void cuda_chain_resident(CudaWorkspace& work);

// model.to("cuda"), a forward pass, model.to("cpu"). A step is one model's turn.
void cuda_offload(CudaWorkspace& work);
void cuda_offload_pinned(CudaWorkspace& work);

void cuda_frames(CudaWorkspace& work);
void cuda_frames_pinned(CudaWorkspace& work);

// Training with everything on the device, and loss.item(): nothing to gain, so it shows what the hooks cost.
void cuda_resident(CudaWorkspace& work);

}  // namespace bench
