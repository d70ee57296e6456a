// A hand-written loop: a thread for each chain, its state in registers, Philox4x32-10 and the
// card's fast logarithm and sine, in float32. DIM and QUADRATIC are set when it is compiled.
// Without CUDA it compiles as C++, so that its answers can be checked on any machine.
#ifndef __CUDACC__
#include <math.h>
#define __global__
#define __device__
#define __logf logf
#define __sincosf(x, s, c) (*(s) = sinf(x), *(c) = cosf(x))
#define __umulhi(a, b) unsigned((unsigned long long)(a) * (b) >> 32)
#endif

constexpr int DRAWN = (DIM + !QUADRATIC + 3) / 4 * 4;

__device__ inline void normals(float *out, unsigned chain, unsigned step, unsigned seed) {
#pragma unroll
  for (int first = 0; first < DRAWN; first += 4) {
    unsigned w[4] = {chain, step, unsigned(first), 0}, low = seed, high = 0;
#pragma unroll
    for (int round = 0; round < 10; round++, low += 0x9E3779B9u, high += 0xBB67AE85u) {
      unsigned a = w[0], c = w[2];
      w[0] = __umulhi(c, 0xCD9E8D57u) ^ w[1] ^ low, w[1] = c * 0xCD9E8D57u;
      w[2] = __umulhi(a, 0xD2511F53u) ^ w[3] ^ high, w[3] = a * 0xD2511F53u;
    }
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      float radius = sqrtf(fmaxf(-2 * __logf((w[i] + 0.5f) * 2.3283064e-10f), 0)), sine, cosine;
      __sincosf(int(w[i + 1]) * 1.4629181e-9f, &sine, &cosine);
      out[first + i] = radius * sine, out[first + i + 1] = radius * cosine;
    }
  }
}

// `numbers` holds the curvatures, their roots, and the spread of the start.
__device__ inline void run_chain(unsigned chain, double *found, const float *numbers,
                                 float step_size, int lead, int steps, unsigned seed) {
  float curvature[DIM], root[DIM], theta[DIM], previous[DIM], drawn[DRAWN];
  normals(drawn, chain, ~0u, seed);
#pragma unroll
  for (int i = 0; i < DIM; i++) {
    curvature[i] = numbers[i], root[i] = numbers[DIM + i];
    theta[i] = numbers[2 * DIM + i] * drawn[i], previous[i] = 0;
  }
  double products = 0, squares = 0, risks = 0;
  for (int n = 0; n < lead + steps; n++) {
    normals(drawn, chain, n, seed);
    float residual = -drawn[DRAWN - 1], product = 0, risk = 0;
#pragma unroll
    for (int i = 0; i < DIM; i++) drawn[i] *= root[i], residual += drawn[i] * theta[i];
#pragma unroll
    for (int i = 0; i < DIM; i++) {
      float gradient = QUADRATIC ? curvature[i] * theta[i] + drawn[i] : residual * drawn[i];
      product += gradient * previous[i], previous[i] = gradient;
      theta[i] -= step_size * gradient, risk += curvature[i] * theta[i] * theta[i];
    }
    if (n >= lead) products += product, squares += product * product, risks += risk / 2;
  }
  found += 3 * chain;
  found[0] = products / steps, found[1] = squares / steps, found[2] = risks / steps;
}

extern "C" __global__ void run(double *found, const float *numbers, float step_size, int chains,
                               int lead, int steps, unsigned seed) {
#ifdef __CUDACC__
  int chain = blockIdx.x * blockDim.x + threadIdx.x;
  if (chain < chains)
#else
  for (int chain = 0; chain < chains; chain++)
#endif
    run_chain(chain, found, numbers, step_size, lead, steps, seed);
}
