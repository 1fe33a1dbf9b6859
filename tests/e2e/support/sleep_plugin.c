/* test.Sleep copies its input. If the first value is BLOCKER_VALUE, it first sleeps for 20 ms.
 * blocking.py defines that value when it builds this plugin. */

#include <ragtime_plugin.h>
#include <string.h>
#include <time.h>

static const char* Infer(const RagtimeAttribute* attributes, const RagtimeTensor* inputs,
                         RagtimeTensor* outputs) {
  outputs[0] = inputs[0];
  return NULL;
}

static const char* Compute(const RagtimeAttribute* attributes, const RagtimeTensor* inputs,
                           RagtimeTensor* outputs) {
  const float* values = inputs[0].data;
  const struct timespec duration = {.tv_nsec = 20 * 1000 * 1000};
  if (values[0] == BLOCKER_VALUE) nanosleep(&duration, NULL);

  size_t bytes = sizeof(float);
  for (int axis = 0; axis < inputs[0].rank; ++axis) bytes *= inputs[0].shape[axis];
  memcpy(outputs[0].data, values, bytes);
  return NULL;
}

static const int32_t kOneFloat[] = {1, 0};
static const RagtimeOperator kSleep = {"test", "Sleep", kOneFloat, kOneFloat, NULL, Infer, Compute};

const RagtimePlugin ragtime_plugin = {RAGTIME_PLUGIN_VERSION, &kSleep, 1};
