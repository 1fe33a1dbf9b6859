// Depthwise convolution. A thread computes four columns of one pixel, and the cache serves the taps
// that neighbouring pixels share. The weights are as Filters packs them.

kernel void convolve_depthwise(TABLE_PARAMETERS, struct WindowArgument shared,
                               global const Stored* restrict input, int input_is_aligned,
                               global const Stored* restrict weights, EPILOGUE_PARAMETERS) {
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

  weights += column;
  float4 sums = load_aligned_quad(weights);
  for (int tap_y = 0; tap_y < shared.kernel_y; ++tap_y) {
#pragma unroll 3
    for (int tap_x = 0; tap_x < shared.kernel_x; ++tap_x) {
      const int tap = find_tap(window, shared, tap_y, tap_x);
      float4 x = 0.0f;
      if (tap >= 0 && input_is_aligned) {
        x = load_aligned_quad(input + tap + column);
      } else if (tap >= 0) {
        x = (float4)(load(input + tap + channels.x), load(input + tap + channels.y),
                     load(input + tap + channels.z), load(input + tap + channels.w));
      }
      weights += 4 * quads;
      sums = fma(x, load_aligned_quad(weights), sums);
    }
  }
  finish_quad(sums, row, pixel, column, columns - column, EPILOGUE_ARGUMENTS);
}
