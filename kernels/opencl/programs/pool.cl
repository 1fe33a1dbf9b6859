// The maximum or the mean of each window. A global pool has few outputs, so a thread takes only
// one.

kernel void pool(TABLE_PARAMETERS, struct WindowArgument shared,
                 global const Stored* restrict input, int takes_maximum, int counts_padding,
                 global Stored* restrict output) {
  const uint position = get_global_id(0);
  const int pixel = position / shared.channels;
  const int channel = position - pixel * shared.channels;
  if (pixel >= shared.pixels) return;
  global const struct ImageRow* row = FIND_ROW(pixel);
  const Window window = find_window(row, shared, pixel);

  float highest = -INFINITY;
  float sum = 0;
  float excess = 0;  // What rounding has added to the sum, as in Kahan's summation.
  int count = 0;
  for (int tap_y = 0; tap_y < shared.kernel_y; ++tap_y) {
    for (int tap_x = 0; tap_x < shared.kernel_x; ++tap_x) {
      const int tap = find_tap(window, shared, tap_y, tap_x);
      if (tap >= 0) {
        const float x = load(input + tap + channel);
        if (x > highest || isnan(x)) highest = x;
        const float term = x - excess;
        const float next = sum + term;
        excess = isfinite(next) ? (next - sum) - term : 0.0f;
        sum = next;
        ++count;
      } else if (counts_padding) {
        // In ceil mode, a last window may reach past the padding too.
        count += window.top + tap_y * shared.dilation_y < row->y.padded_end &&
                 window.left + tap_x * shared.dilation_x < row->x.padded_end;
      }
    }
  }
  store(takes_maximum ? highest : sum / count, output + position);
}
