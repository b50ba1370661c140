// Just enough of CUDA's language for a C++ compiler to build our kernels for the CPU.
#include <math.h>
#include <stddef.h>
#include <string.h>

#define __device__
#define __global__

struct Index { unsigned x, y; };
static thread_local Index gridDim, blockIdx, blockDim, threadIdx;

inline int atomicAdd(int* total, int step) { return (*total += step) - step; }

struct __half { unsigned short bits; };

inline __half __float2half(float value) {
  const unsigned short sign = signbit(value) ? 0x8000 : 0;
  int exponent = ilogbf(value);
  if (exponent < -14) exponent = -14;  // Subnormal.
  const int mantissa = lrintf(ldexpf(fabsf(value), 10 - exponent));
  return {static_cast<unsigned short>(sign | (((exponent + 14) << 10) + mantissa))};
}

inline float __half2float(__half value) {
  const int exponent = value.bits >> 10 & 31, mantissa = value.bits & 1023;
  if (exponent == 31) return mantissa ? NAN : value.bits >> 15 ? -INFINITY : INFINITY;
  const float size = exponent ? ldexpf(mantissa + 1024, exponent - 25) : ldexpf(mantissa, -24);
  return value.bits >> 15 ? -size : size;
}

// Calls a kernel of two pointers and a packed struct once per thread of the grid. A GPU keeps no
// order, so this goes backwards.
template <typename A, typename B, typename C>
int launch(void (*kernel)(A*, B*, C), const unsigned* sizes, void* a, void* b, char* c, int bytes) {
  C packed;
  if (bytes != sizeof packed) return 1;
  memcpy(&packed, c, bytes);
  blockDim = {sizes[2], sizes[3]};
  gridDim = {sizes[0], sizes[1]};
  for (blockIdx.y = gridDim.y; blockIdx.y--;)
    for (blockIdx.x = gridDim.x; blockIdx.x--;)
      for (threadIdx.y = blockDim.y; threadIdx.y--;)
        for (threadIdx.x = blockDim.x; threadIdx.x--;)
          kernel(static_cast<A*>(a), static_cast<B*>(b), packed);
  return 0;
}
