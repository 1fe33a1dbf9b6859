// Softmax, or its logarithm, with a work group for each line.

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void softmax(
    TABLE_PARAMETERS, global const Stored* restrict input, int takes_logarithm,
    global Stored* restrict output) {
  local float partial_maxima[THREADS];
  local float partial_sums[THREADS];
  const int thread = get_local_id(0);
  global const struct SoftmaxRow* row = FIND_ROW(get_group_id(0));
  const int line = get_group_id(0) - row->first;
  const int length = row->length;
  const int stride = row->stride;
  const int start = line / stride * length * stride + line % stride;
  input += row->input_offset + start;
  output += row->output_offset + start;

  // fmax passes over a NaN, which then spoils the whole line through the sum.
  float own_highest = -INFINITY;
  for (int i = thread; i < length; i += THREADS) {
    own_highest = fmax(own_highest, load(input + i * stride));
  }
  const float highest = max_over_group(own_highest, partial_maxima);
  float own_sum = 0;
  for (int i = thread; i < length; i += THREADS) own_sum += exp(load(input + i * stride) - highest);
  const float sum = sum_over_group(own_sum, partial_sums);

  for (int i = thread; i < length; i += THREADS) {
    const float shifted = load(input + i * stride) - highest;
    store(takes_logarithm ? shifted - log(sum) : exp(shifted) / sum, output + i * stride);
  }
}
