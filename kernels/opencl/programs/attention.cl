// softmax(scale * queries * keys^T + mask) * values, with a thread for each query of each head.
//
// The query and its output stay in registers, so the host defines their sizes, FEATURES and
// VALUE_FEATURES. The softmax is online: the sums so far shrink whenever a higher score comes.
// Neighbouring threads read the same keys and values.

#define QUADS ((FEATURES + 3) / 4)
#define VALUE_QUADS ((VALUE_FEATURES + 3) / 4)
// The loads for this many keys are in flight together.
#define KEYS_AT_ONCE 4

int find_matrix(struct Matrices matrices, int entry, int head) {
  return matrices.offset + entry * matrices.batch_stride + head * matrices.head_stride;
}

// The host defines ALIGNED as 1 if the rows of all operands consist of aligned quads.
float4 load_features(global const Stored* row, int stride, int index, int features) {
  if (ALIGNED) return load_aligned_quad(row + 4 * index);
  return gather_quad(row + 4 * index * stride, stride, features - 4 * index);
}

// The mask is in floats even where the rest is in halves, and may be null.
kernel void attend(TABLE_PARAMETERS, int all_queries, global const Stored* restrict queries,
                   global const Stored* restrict keys, global const Stored* restrict values,
                   global const float* restrict mask, float scale, int zero_nan_weights,
                   int zero_masked_rows, global Stored* restrict output) {
  const int position = get_global_id(0);
  if (position >= all_queries) return;
  const struct AttentionRow row = *(global const struct AttentionRow*)FIND_ROW(position);
  const int query = (position - row.first) % row.query_count;
  const int head = (position - row.first) / row.query_count % row.heads;
  const int entry = (position - row.first) / row.query_count / row.heads;
  queries += find_matrix(row.queries, entry, head) + query * row.queries.row_stride;
  keys += find_matrix(row.keys, entry, head);
  values += find_matrix(row.values, entry, head);
  output += find_matrix(row.output, entry, head) + query * row.output.row_stride;
  const int mask_row = find_matrix(row.mask, entry, head) + query * row.mask.row_stride;

  float4 features[QUADS];
#pragma unroll
  for (int i = 0; i < QUADS; ++i) {
    features[i] = load_features(queries, row.queries.column_stride, i, FEATURES);
  }
  float4 sums[VALUE_QUADS];
#pragma unroll
  for (int i = 0; i < VALUE_QUADS; ++i) sums[i] = 0.0f;
  float highest = -FLT_MAX;
  float total = 0;
  bool all_masked = true;

  // Past the last key, the last is read again, and gets a weight of zero.
  for (int first_key = 0; first_key < row.key_count; first_key += KEYS_AT_ONCE) {
    float scores[KEYS_AT_ONCE];
    const float highest_before = highest;
#pragma unroll
    for (int j = 0; j < KEYS_AT_ONCE; ++j) {
      const int key = min(first_key + j, row.key_count - 1);
      global const Stored* key_row = keys + key * row.keys.row_stride;
      float4 products = 0.0f;
#pragma unroll
      for (int i = 0; i < QUADS; ++i) {
        const float4 four = load_features(key_row, row.keys.column_stride, i, FEATURES);
        products = fma(features[i], four, products);
      }
      const float bias = mask ? mask[mask_row + key * row.mask.column_stride] : 0.0f;
      all_masked &= bias == -INFINITY;
      scores[j] = fma((products.x + products.y) + (products.z + products.w), scale, bias);
      highest = fmax(highest, scores[j]);
    }

    const float shrink = exp(highest_before - highest);
    total *= shrink;
#pragma unroll
    for (int i = 0; i < VALUE_QUADS; ++i) sums[i] *= shrink;
#pragma unroll
    for (int j = 0; j < KEYS_AT_ONCE; ++j) {
      const bool is_key = first_key + j < row.key_count;
      const float weight = is_key ? exp(scores[j] - highest) : 0.0f;
      const int key = min(first_key + j, row.key_count - 1);
      global const Stored* value_row = values + key * row.values.row_stride;
      total += weight;
#pragma unroll
      for (int i = 0; i < VALUE_QUADS; ++i) {
        const float4 four = load_features(value_row, row.values.column_stride, i, VALUE_FEATURES);
        if (is_key) sums[i] = fma((float4)weight, four, sums[i]);
      }
    }
  }

  // The weights are NaN unless their total is positive. Weights of zero still pass on a value that
  // is not finite.
  const bool has_zero_weights =
      row.key_count == 0 || (zero_nan_weights && !(total > 0)) || (zero_masked_rows && all_masked);
#pragma unroll
  for (int i = 0; i < VALUE_QUADS; ++i) {
    float4 result = has_zero_weights ? (float4)0.0f : sums[i] / total;
    for (int key = 0; has_zero_weights && key < row.key_count; ++key) {
      global const Stored* value_row = values + key * row.values.row_stride;
      result += 0.0f * load_features(value_row, row.values.column_stride, i, VALUE_FEATURES);
    }
    const int stride = row.output.column_stride;
    if (ALIGNED) {
      store_aligned_quad(result, output + 4 * i);
    } else {
      scatter_quad(result, output + 4 * i * stride, stride, VALUE_FEATURES - 4 * i);
    }
  }
}
