// Arithmetic and activations through strides, with a thread for each element. `b` may be null.

kernel void map(TABLE_PARAMETERS, int elements, int rank, global const Stored* a,
                global const Stored* b, int function, struct ActivationArgument activation,
                global const Stored* slopes, int columns, global Stored* restrict output) {
  const int position = get_global_id(0);
  if (position >= elements) return;
  global const struct MapRow* row = FIND_ROW(position);
  global const struct MapAxis* axes = (global const struct MapAxis*)(row + 1);

  int in_a = row->offset_of_a;
  int in_b = row->offset_of_b;
  uint rest = position - row->first;
  for (int i = 0; i < rank; ++i) {
    const uint index = rest % axes[i].size;
    rest /= axes[i].size;
    in_a += index * axes[i].stride_of_a;
    in_b += index * axes[i].stride_of_b;
  }

  float x = load(a + in_a);
  if (b) {
    const float y = load(b + in_b);
    if (function == ADD) x += y;
    if (function == SUB) x -= y;
    if (function == MUL) x *= y;
    if (function == DIV) x /= y;
  }
  store(activate(activation, x, slopes + position % columns), output + position);
}
