// Makes a kernel treat subnormal numbers, which are those below about 1e-38, as zeros.
//
// On Intel's CPUs, a multiplication that meets one takes about a hundred times as long. Weight
// decay leaves them in trained models, and any client can send them. Arm has no such penalty.

#ifndef RAGTIME_KERNELS_SUBNORMALS_H_
#define RAGTIME_KERNELS_SUBNORMALS_H_

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace ragtime::kernels {

// The thread's operands and results are flushed to zero while an object of this class lives.
class [[maybe_unused]] FlushSubnormals {
#if defined(__x86_64__)
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  const unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_SUBNORMALS_H_
