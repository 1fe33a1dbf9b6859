/* com.example.Delta: how much each frame of [N, T, C] differs from the one `lag` steps before it.
 */

#include <ragtime_plugin.h>

static int64_t Lag(const RagtimeAttribute* attributes) {
  return attributes[0].ints != NULL && attributes[0].count == 1 ? attributes[0].ints[0] : 1;
}

static const char* Infer(const RagtimeAttribute* attributes, const RagtimeTensor* inputs,
                         RagtimeTensor* outputs) {
  const int64_t steps = inputs[0].shape[1], lag = Lag(attributes);
  if (inputs[0].rank != 3 || lag < 1) return "it needs frames of three axes, and a positive lag";
  if (steps >= 0 && steps < lag) return "there are fewer frames than the lag";
  outputs[0] = inputs[0];
  outputs[0].shape[1] = steps < 0 ? RAGTIME_UNKNOWN_SIZE : steps - lag;
  return NULL;
}

static const char* Compute(const RagtimeAttribute* attributes, const RagtimeTensor* inputs,
                           RagtimeTensor* outputs) {
  const int64_t* shape = outputs[0].shape;
  const int64_t size = shape[1] * shape[2], ahead = Lag(attributes) * shape[2];
  const float* from = inputs[0].data;
  float* to = outputs[0].data;
  for (int64_t row = 0; row < shape[0]; ++row, from += size + ahead) {
    for (int64_t i = 0; i < size; ++i) *to++ = from[i + ahead] - from[i];
  }
  return NULL;
}

static const int32_t kOneFloat[] = {1, 0};
static const char* const kAttributes[] = {"lag", NULL};
static const RagtimeOperator kDelta = {"com.example", "Delta", kOneFloat, kOneFloat,
                                       kAttributes,   Infer,   Compute};

const RagtimePlugin ragtime_plugin = {RAGTIME_PLUGIN_VERSION, &kDelta, 1};
