// One number for each window: its maximum, minimum, sum, mean or length.

// A global pool has few outputs, so a thread takes only one, unless it must write a whole texel.
#if IMAGES
#define LANES 4
typedef float4 Lanes;
#define READ_LANES read_quad
#define WRITE_LANES(value, to, index) write_quad(value, PASS(to), index)
#else
#define LANES 1
typedef float Lanes;
#define READ_LANES read_element
#define WRITE_LANES(value, to, index) store(value, to + index)
#endif

kernel void pool(TABLE_PARAMETERS, struct WindowArgument shared, SOURCE(input), int pooling,
                 SINK(output)) {
  const uint position = get_global_id(0) * LANES;
  const int pixel = position / shared.channels;
  const int channel = position - pixel * shared.channels;
  if (pixel >= shared.pixels) return;
  global const struct ImageRow* row = FIND_ROW(pixel);
  const Window window = find_window(row, shared, pixel);

  // A minimum is the maximum of the negated numbers.
  const float sign = pooling == kPoolMin ? -1.0f : 1.0f;
  Lanes highest = -INFINITY;
  Lanes sum = 0.0f;
  Lanes excess = 0.0f;  // What rounding has added to the sum, as in Kahan's summation.
  int count = 0;
  for (int tap_y = 0; tap_y < shared.kernel_y; ++tap_y) {
    for (int tap_x = 0; tap_x < shared.kernel_x; ++tap_x) {
      const int tap = find_tap(window, shared, tap_y, tap_x);
      if (tap >= 0) {
        const Lanes x = sign * READ_LANES(PASS(input), tap + channel);
        highest = x > highest || isnan(x) ? x : highest;
        const Lanes term = (pooling == kPoolL2 ? x * x : x) - excess;
        const Lanes next = sum + term;
        excess = isfinite(next) ? (next - sum) - term : (Lanes)0.0f;
        sum = next;
        ++count;
      } else if (pooling == kPoolMeanWithPadding) {
        // In ceil mode, a last window may reach past the padding too.
        count += window.top + tap_y * shared.dilation_y < row->y.padded_end &&
                 window.left + tap_x * shared.dilation_x < row->x.padded_end;
      }
    }
  }

  Lanes result = sum;
  if (pooling == kPoolMax || pooling == kPoolMin) result = sign * highest;
  if (pooling == kPoolMean || pooling == kPoolMeanWithPadding) result = sum / (float)count;
  if (pooling == kPoolL2) result = sqrt(sum);
  WRITE_LANES(result, output, position);
}
