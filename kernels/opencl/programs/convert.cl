// The change between the floats that the host has and the numbers that the device stores.

kernel void from_floats(int count, global const float* input, global Stored* output) {
  const int i = get_global_id(0);
  if (i < count) store(input[i], output + i);
}

kernel void to_floats(int count, global const Stored* input, global float* output) {
  const int i = get_global_id(0);
  if (i < count) output[i] = load(input + i);
}
