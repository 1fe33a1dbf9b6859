// Every program starts with tables.h and this file. The host defines HALVES as 0 or 1.

// A compiler could otherwise fuse a product with a sum in one kernel, and not in another that must
// give the same bits. Each fused multiply-add is spelt out.
#pragma OPENCL FP_CONTRACT OFF

// Numbers are stored as floats or as halves, and computed as floats. Loading and storing halves
// needs no extension. The address of an aligned quad is a multiple of four elements.
#if HALVES
typedef half Stored;
float load(global const Stored* from) { return vload_half(0, from); }
void store(float value, global Stored* to) { vstore_half_rte(value, 0, to); }
float4 load_aligned_quad(global const Stored* from) { return vloada_half4(0, from); }
void store_aligned_quad(float4 four, global Stored* to) { vstorea_half4_rte(four, 0, to); }
float as_stored(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return vload_half(0, (const half*)&bits);
}
#else
typedef float Stored;
float load(global const Stored* from) { return *from; }
void store(float value, global Stored* to) { *to = value; }
float4 load_aligned_quad(global const Stored* from) { return *(global const float4*)from; }
void store_aligned_quad(float4 four, global Stored* to) { *(global float4*)to = four; }
float as_stored(float value) { return value; }
#endif

float4 quad_as_stored(float4 four) {
  return (float4)(as_stored(four.x), as_stored(four.y), as_stored(four.z), as_stored(four.w));
}

// Loads the first `count` of four elements that are `stride` apart. The others are zero.
float4 gather_quad(global const Stored* from, int stride, int count) {
  return (float4)(load(from), count > 1 ? load(from + stride) : 0.0f,
                  count > 2 ? load(from + 2 * stride) : 0.0f,
                  count > 3 ? load(from + 3 * stride) : 0.0f);
}

void scatter_quad(float4 four, global Stored* to, int stride, int count) {
  store(four.x, to);
  if (count > 1) store(four.y, to + stride);
  if (count > 2) store(four.z, to + 2 * stride);
  if (count > 3) store(four.w, to + 3 * stride);
}

// A kernel's first parameters. A stream keeps all its tables in one buffer.
#define TABLE_PARAMETERS global const int *tables, int table_start, int row_width, int row_count
#define FIND_ROW(position) find_row(tables + table_start, row_width, row_count, position)

// Returns the last row whose `first` is at most `position`.
global const void* find_row(global const int* table, int width, int count, int position) {
  while (count > 1) {
    const int skipped = count / 2;
    if (table[skipped * width] <= position) table += skipped * width;
    count -= skipped;
  }
  return table;
}
