// Pools results on their way to the host, with a thread for each float that it gets. The arithmetic
// is the host's own, so the bits do not depend on which of the two pools.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

kernel void summarize(TABLE_PARAMETERS, int elements, global const Stored* restrict input,
                      global float* restrict output) {
  const int position = get_global_id(0);
  if (position >= elements) return;
  global const struct SummaryRow* row = FIND_ROW(position);
  const int own = position - row->first;
  input += row->input_offset + own / row->inner * row->outer_stride + own % row->inner;

#ifdef cl_khr_fp64
  if (row->takes_mean) {
    double sum = 0;
    for (int i = 0; i < row->length; ++i) sum += load(input + i * row->inner);
    output[position] = sum / row->length;
    return;
  }
#endif
  float highest = load(input);
  for (int i = 1; i < row->length; ++i) {
    const float x = load(input + i * row->inner);
    if (x > highest || isnan(x)) highest = x;
  }
  output[position] = highest;
}
