// Copies between buffers and images, with a thread for each quad.

kernel void reformat(TABLE_PARAMETERS, int quads, SOURCE(input), SINK(output)) {
  const int quad = get_global_id(0);
  if (quad >= quads) return;
  global const struct VectorsRow* row = FIND_ROW(quad);
  const int index = row->input_offset + 4 * (quad - row->first);
  const float4 four =
      index % 4 == 0 ? read_quad(PASS(input), index) : read_elements(PASS(input), index, 4);
  write_quad(four, PASS(output), 4 * quad);
}
