// Heat flow in a square plate, by Jacobi iteration, written the way first CUDA programs are: every step
// uploads its inputs and downloads its result. It knows nothing of gpuvm.
//
//     cuda-solver [SIDE [STEPS]]
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace {

using Grid = std::vector<float>;

__global__ void relax(const float* heat, const float* sources, float* next, size_t side) {
  const size_t x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, at = y * side + x;
  if (x >= side) return;
  const bool rim = x == 0 || y == 0 || x == side - 1 || y == side - 1;
  next[at] = rim ? 0 : (heat[at - 1] + heat[at + 1] + heat[at - side] + heat[at + side]) / 4 + sources[at];
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "cuda-solver: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

void solve(size_t side, size_t steps) {
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, 0));
  std::printf("%zu x %zu cells, %zu steps, on %s\n", side, side, steps, device.name);

  Grid heat(side * side), sources(side * side);
  for (size_t cell = 0; cell < sources.size(); cell += 97) sources[cell] = 1;
  const size_t bytes = heat.size() * sizeof(float);
  float *device_heat, *device_sources, *device_next;
  for (float** grid : {&device_heat, &device_sources, &device_next}) check(cudaMalloc(grid, bytes));

  constexpr unsigned block = 256;
  const dim3 blocks((side + block - 1) / block, side);
  for (size_t step = 1; step <= steps; ++step) {
    check(cudaMemcpy(device_heat, heat.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_sources, sources.data(), bytes, cudaMemcpyHostToDevice));
    relax<<<blocks, block>>>(device_heat, device_sources, device_next, side);
    check(cudaGetLastError());
    check(cudaMemcpy(heat.data(), device_next, bytes, cudaMemcpyDeviceToHost));
    if (step % 20 == 0) std::printf("step %zu: centre %.6f\n", step, heat[side / 2 * side + side / 2]);
  }
  std::printf("total heat %.6f\n", std::accumulate(heat.begin(), heat.end(), 0.0));
  for (float* grid : {device_heat, device_sources, device_next}) check(cudaFree(grid));
}

// Zero if the text is no number from 1 to `most`.
size_t parse_count(const char* text, size_t most) {
  char* end = nullptr;
  const size_t count = std::strtoul(text, &end, 10);
  return *end == '\0' && count <= most ? count : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const size_t side = argc > 1 ? parse_count(argv[1], 32768) : 4096;
  const size_t steps = argc > 2 ? parse_count(argv[2], 1000000) : 400;
  if (argc > 3 || side == 0 || steps == 0) {
    std::fputs("usage: cuda-solver [SIDE [STEPS]], with SIDE from 1 to 32768 and STEPS from 1 to 1000000\n",
               stderr);
    return 2;
  }
  solve(side, steps);
}
