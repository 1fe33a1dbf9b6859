// What follows a convolution's sums: the residual, the activation and the store.

#define EPILOGUE_PARAMETERS                                                              \
  global const Stored *restrict residual, struct ActivationArgument activation,          \
      global const Stored *restrict slopes, global Stored *restrict output, int columns, \
      int output_is_aligned
#define EPILOGUE_ARGUMENTS residual, activation, slopes, output, columns, output_is_aligned

// Finishes `count` columns of a pixel, and at most four. `residual` may be null.
void finish_quad(float4 sums, global const struct ImageRow* row, int pixel, int column, int count,
                 EPILOGUE_PARAMETERS) {
  if (residual) {
    residual += row->residual_offset + (pixel - row->first) * columns + column;
    // Rounding first gives the bits that a separate addition would.
    sums = (float4)(as_stored(sums.x), as_stored(sums.y), as_stored(sums.z), as_stored(sums.w));
    sums += output_is_aligned ? load_aligned_quad(residual) : gather_quad(residual, 1, count);
  }
  sums.x = activate(activation, sums.x, slopes + column);
  sums.y = activate(activation, sums.y, slopes + column + min(1, count - 1));
  sums.z = activate(activation, sums.z, slopes + column + min(2, count - 1));
  sums.w = activate(activation, sums.w, slopes + column + min(3, count - 1));
  output += pixel * columns + column;
  if (output_is_aligned) {
    store_aligned_quad(sums, output);
  } else {
    scatter_quad(sums, output, 1, count);
  }
}
