#ifndef RAGTIME_BENCH_NATIVE_PEAK_H_
#define RAGTIME_BENCH_NATIVE_PEAK_H_

#include "kernels/isa.h"

namespace ragtime::bench {

// FP32 operations per second in a loop of multiply-adds that touches only registers.
double MeasurePeak(kernels::Isa isa, int threads);

}  // namespace ragtime::bench

#endif  // RAGTIME_BENCH_NATIVE_PEAK_H_
