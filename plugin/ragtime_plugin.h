/* Operators of your own, for `ragtime-server --plugin=libfoo.so`. The library defines one symbol:
 *
 *   const RagtimePlugin ragtime_plugin = {RAGTIME_PLUGIN_VERSION, operators, count};
 *
 * An operator sees one item's tensors, which are dense and row-major. Ragtime batches it, and calls
 * it from many threads at once. */

#ifndef RAGTIME_PLUGIN_H_
#define RAGTIME_PLUGIN_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RAGTIME_PLUGIN_VERSION 1
#define RAGTIME_MAX_RANK 32
#define RAGTIME_UNKNOWN_SIZE (-1)

typedef struct {
  int32_t rank;
  int64_t shape[RAGTIME_MAX_RANK];
  void* data; /* Null in a shape rule. An input's must not be written. */
} RagtimeTensor;

/* One pointer is set if the node has the attribute, and none if not. A number is a list of one. */
typedef struct {
  const int64_t* ints;
  const float* floats;
  const char* text; /* It ends with a zero, which is not counted. */
  size_t count;
} RagtimeAttribute;

/* All three are in the order that the operator declares. The result is null, or else a message that
 * lasts until the thread's next call, and fails the load or the one request. */
typedef const char* RagtimeFunction(const RagtimeAttribute* attributes, const RagtimeTensor* inputs,
                                    RagtimeTensor* outputs);

typedef struct {
  const char* domain;
  const char* name;
  /* Element types as ONNX's TensorProto numbers them, such as 1 for float. A 0 ends each list. */
  const int32_t* input_types;
  const int32_t* output_types;
  /* The attributes that a node may have. A null ends the list. */
  const char* const* attributes;
  /* Sets each output's rank and shape. At load, a size that is still open is negative: copy it, so
   * that the axis can be traced, or give RAGTIME_UNKNOWN_SIZE for one that follows from it. */
  RagtimeFunction* infer;
  /* Fills the outputs, for inputs that `infer` accepted. It is not called if all of them are empty.
   */
  RagtimeFunction* compute;
} RagtimeOperator;

typedef struct {
  int32_t version; /* It stays first in every version. */
  const RagtimeOperator* operators;
  size_t count;
} RagtimePlugin;

__attribute__((visibility("default"))) extern const RagtimePlugin ragtime_plugin;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* RAGTIME_PLUGIN_H_ */
