// Where the window of an output pixel lies in its channels-last image.

typedef struct {
  int image;  // The offset of the image's first element.
  int top, left;
  int height, width;  // Of the image.
} Window;

Window find_window(global const struct ImageRow* row, struct WindowArgument shared, int pixel) {
  const uint own = pixel - row->first;
  const uint line = own / row->x.output;
  const uint image = line / row->y.output;
  Window window;
  window.height = row->y.input;
  window.width = row->x.input;
  window.image = row->input_offset + image * window.height * window.width * shared.channels;
  window.top = (line - image * row->y.output) * shared.stride_y - row->y.pad_begin;
  window.left = (own - line * row->x.output) * shared.stride_x - row->x.pad_begin;
  return window;
}

// The offset of the first channel that a tap reads, or -1 if the tap lies in the padding.
int find_tap(Window window, struct WindowArgument shared, uint tap_y, uint tap_x) {
  const uint y = window.top + tap_y * shared.dilation_y;
  const uint x = window.left + tap_x * shared.dilation_x;
  const bool inside = y < (uint)window.height && x < (uint)window.width;
  return inside ? window.image + (y * window.width + x) * shared.channels : -1;
}
