// Picks slices along one axis, with a thread for each element. The host has checked the indices.

kernel void gather(TABLE_PARAMETERS, int elements, global const Stored* restrict input,
                   global const int* restrict indices, global Stored* restrict output) {
  const int position = get_global_id(0);
  if (position >= elements) return;
  global const struct GatherRow* row = FIND_ROW(position);
  const uint own = position - row->first;
  const uint slice = own / row->inner;
  const uint outer = slice / row->index_count;
  const int index = indices[row->first_index + slice - outer * row->index_count];
  const int within = own - slice * row->inner;
  input += row->input_offset + (outer * row->length + index) * row->inner + within;
  store(load(input), output + position);
}
