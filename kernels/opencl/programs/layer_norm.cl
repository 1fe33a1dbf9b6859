// Layer normalisation, with a work group for each vector.

// `bias` may be null.
kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void layer_norm(
    TABLE_PARAMETERS, int length, global const Stored* restrict input,
    global const Stored* restrict scale, global const Stored* restrict bias, float epsilon,
    global Stored* restrict output) {
  local float partial_sums[THREADS];
  local float partial_squares[THREADS];
  const int vector = get_group_id(0);
  const int thread = get_local_id(0);
  global const struct VectorsRow* row = FIND_ROW(vector);
  input += row->input_offset + (vector - row->first) * length;
  output += vector * length;

  // Two passes: E[x^2] - E[x]^2 cancels badly when the mean is large.
  float sum = 0;
  for (int i = thread; i < length; i += THREADS) sum += load(input + i);
  const float mean = sum_over_group(sum, partial_sums) / length;
  float squares = 0;
  for (int i = thread; i < length; i += THREADS) {
    const float centred = load(input + i) - mean;
    squares = fma(centred, centred, squares);
  }
  const float gain = rsqrt(sum_over_group(squares, partial_squares) / length + epsilon);

  for (int i = thread; i < length; i += THREADS) {
    const float normalised = (load(input + i) - mean) * gain;
    store(fma(normalised, load(scale + i), bias ? load(bias + i) : 0.0f), output + i);
  }
}
