// Combines a value from each thread of a work group, in one fixed order, and gives every thread the
// result. Each call needs a `partial` of its own. The host defines THREADS.

float sum_over_group(float value, local float* partial) {
  partial[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  float sum = 0;
  for (int i = 0; i < THREADS; ++i) sum += partial[i];
  return sum;
}

float max_over_group(float value, local float* partial) {
  partial[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  float highest = -INFINITY;
  for (int i = 0; i < THREADS; ++i) highest = fmax(highest, partial[i]);
  return highest;
}
