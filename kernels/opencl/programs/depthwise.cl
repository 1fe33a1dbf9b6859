// Depthwise convolution. A thread computes four columns of one pixel, and the cache serves the taps
// that neighbouring pixels share. The weights are as Filters packs them.

kernel void convolve_depthwise(TABLE_PARAMETERS, struct WindowArgument shared, SOURCE(input),
                               int input_is_aligned, SOURCE(weights), EPILOGUE_PARAMETERS) {
  const uint quads = (columns + 3) / 4;
  const int pixel = (uint)get_global_id(0) / quads;
  const int column = ((uint)get_global_id(0) - pixel * quads) * 4;
  if (pixel >= shared.pixels) return;
  global const struct ImageRow* row = FIND_ROW(pixel);
  const Window window = find_window(row, shared, pixel);

  // An aligned input has one filter for each channel.
  int4 channels = column;
  if (!input_is_aligned) {
    channels = min(column + (int4)(0, 1, 2, 3), columns - 1) / (columns / shared.channels);
  }

  int weight = column;
  float4 sums = read_quad(PASS(weights), weight);
  for (int tap_y = 0; tap_y < shared.kernel_y; ++tap_y) {
#pragma unroll 3
    for (int tap_x = 0; tap_x < shared.kernel_x; ++tap_x) {
      const int tap = find_tap(window, shared, tap_y, tap_x);
      float4 x = 0.0f;
      if (tap >= 0 && input_is_aligned) {
        x = read_quad(PASS(input), tap + column);
      } else if (tap >= 0) {
        x = (float4)(read_element(PASS(input), tap + channels.x),
                     read_element(PASS(input), tap + channels.y),
                     read_element(PASS(input), tap + channels.z),
                     read_element(PASS(input), tap + channels.w));
      }
      weight += 4 * quads;
      sums = fma(x, read_quad(PASS(weights), weight), sums);
    }
  }
  finish_quad(sums, row, pixel, column, columns - column, EPILOGUE_ARGUMENTS);
}
