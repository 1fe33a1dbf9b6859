// What follows a convolution's sums: the residual, the activation and the store.

// An output that is not aligned is a buffer.
#define EPILOGUE_PARAMETERS                                                                     \
  SOURCE(residual), int has_residual, int residual_is_aligned,                                  \
      struct ActivationArgument activation, global const Stored *restrict slopes, SINK(output), \
      int columns, int output_is_aligned
#define EPILOGUE_ARGUMENTS                                                                      \
  PASS(residual), has_residual, residual_is_aligned, activation, slopes, PASS(output), columns, \
      output_is_aligned

// Finishes `count` columns of a pixel, and at most four. Only a residual needs `row`.
void finish_quad(float4 sums, global const struct ImageRow* row, int pixel, int column, int count,
                 EPILOGUE_PARAMETERS) {
  if (has_residual) {
    const int index = row->residual_offset + (pixel - row->first) * columns + column;
    // Rounding first gives the bits that a separate addition would.
    sums = quad_as_stored(sums);
    sums += residual_is_aligned ? read_quad(PASS(residual), index)
                                : read_elements(PASS(residual), index, count);
  }
  sums.x = activate(activation, sums.x, slopes + column);
  sums.y = activate(activation, sums.y, slopes + column + min(1, count - 1));
  sums.z = activate(activation, sums.z, slopes + column + min(2, count - 1));
  sums.w = activate(activation, sums.w, slopes + column + min(3, count - 1));
  const int index = pixel * columns + column;
  if (output_is_aligned) {
    write_quad(sums, PASS(output), index);
  } else {
    scatter_quad(sums, output + index, 1, count);
  }
}
