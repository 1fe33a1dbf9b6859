// The operands of convolutions and pools, which may be images. The host defines IMAGES as 0 or 1.
//
// An image holds the same elements as a buffer, in the same order: four to a texel, row after row.
// Its width is a power of two. A value that is too large for an image is a buffer, so with IMAGES
// each operand is a pair of parameters, and the image counts if the buffer is null.

#if IMAGES
#define SOURCE(name) global const Stored *restrict name, read_only image2d_t name##_image
#define SINK(name) global Stored *restrict name, write_only image2d_t name##_image
#define PASS(name) name, name##_image

constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;

int2 find_texel(int width, int index) {
  return (int2)((index >> 2) & (width - 1), index >> (2 + 31 - clz(width)));
}

// `index` counts elements, and is a multiple of four.
float4 read_quad(SOURCE(from), int index) {
  if (from) return load_aligned_quad(from + index);
  return read_imagef(from_image, nearest, find_texel(get_image_width(from_image), index));
}

float read_element(SOURCE(from), int index) {
  if (from) return load(from + index);
  const float4 four = read_quad(PASS(from), index & ~3);
  return index & 2 ? (index & 1 ? four.w : four.z) : (index & 1 ? four.y : four.x);
}

// A device may round the halves of an image towards zero, and may flush subnormal numbers. Whether
// a value is an image depends on its minibatch, so both forms get numbers that neither would
// change.
void write_quad(float4 four, SINK(to), int index) {
  four = quad_as_stored(four);
  four = fabs(four) < (HALVES ? 0x1p-14f : FLT_MIN) ? copysign((float4)0.0f, four) : four;
  if (to) {
    store_aligned_quad(four, to + index);
  } else {
    write_imagef(to_image, find_texel(get_image_width(to_image), index), four);
  }
}
#else
#define SOURCE(name) global const Stored* restrict name
#define SINK(name) global Stored* restrict name
#define PASS(name) name

float4 read_quad(SOURCE(from), int index) { return load_aligned_quad(from + index); }
float read_element(SOURCE(from), int index) { return load(from + index); }
void write_quad(float4 four, SINK(to), int index) { store_aligned_quad(four, to + index); }
#endif

// Reads the first `count` of four elements, from any index on. The others are zero.
float4 read_elements(SOURCE(from), int index, int count) {
  return (float4)(read_element(PASS(from), index),
                  count > 1 ? read_element(PASS(from), index + 1) : 0.0f,
                  count > 2 ? read_element(PASS(from), index + 2) : 0.0f,
                  count > 3 ? read_element(PASS(from), index + 3) : 0.0f);
}
