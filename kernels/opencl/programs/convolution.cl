// Dense convolution as an implicit GEMM: a row for each output pixel, a column for each filter, and
// a step of the depth for each channel of each tap.
//
// A work group computes TILE_ROWS x TILE_COLUMNS outputs, and each of its threads keeps THREAD_ROWS
// x THREAD_COLUMNS sums in registers. The depth goes by in slabs through local memory. Each sum
// starts at the bias and takes the depth in order, so every size of tile gives the same bits.

#define SLAB 16
#define THREADS_ACROSS (TILE_COLUMNS / THREAD_COLUMNS)
#define THREADS_DOWN (TILE_ROWS / THREAD_ROWS)
#define THREADS (THREADS_ACROSS * THREADS_DOWN)

// Of each slab, a thread fetches the same four steps for several pixels, and the same four filters
// for several steps.
#define PIXELS_PER_FETCH (THREADS / (SLAB / 4))
#define INPUT_FETCHES (TILE_ROWS / PIXELS_PER_FETCH)
#define STEPS_PER_FETCH (THREADS / (TILE_COLUMNS / 4))
#define WEIGHT_FETCHES (SLAB / STEPS_PER_FETCH)

// A step of the depth. Past the last step, tap_y is at least the kernel's height.
typedef struct {
  int tap_y, tap_x, channel;
} Step;

Step advance(Step step, int count, int channels, int kernel_x) {
  for (step.channel += count; step.channel >= channels; step.channel -= channels) {
    if (++step.tap_x < kernel_x) continue;
    step.tap_x = 0;
    ++step.tap_y;
  }
  return step;
}

// The offset that a step reads, or -1 in the padding and past the last step.
int find_step(Window window, struct WindowArgument shared, Step step) {
  const int tap = find_tap(window, shared, step.tap_y, step.tap_x);
  return tap >= 0 && step.tap_y < shared.kernel_y ? tap + step.channel : -1;
}

// `channels` and `filters` are those of one group. The weights are as Filters packs them.
kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void convolve(
    TABLE_PARAMETERS, struct WindowArgument shared, SOURCE(input), int input_is_aligned,
    SOURCE(weights), EPILOGUE_PARAMETERS, int channels, int filters) {
  // There are two slabs, so that one barrier separates the reading of one from the writing of the
  // other. A spare quad in each row spreads the transposing writes over the banks.
  local float4 input_slabs[2][SLAB][TILE_ROWS / 4 + 1];
  local float4 weight_slabs[2][SLAB][TILE_COLUMNS / 4];

  // Neighbouring work groups read the same pixels, which the cache then serves.
  const uint tiles_across = (filters + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const uint groups = columns / filters;
  const uint tile = get_group_id(0);
  const int first_filter = tile % tiles_across * TILE_COLUMNS;
  const int group = tile / tiles_across % groups;
  const int first_pixel = tile / tiles_across / groups * TILE_ROWS;
  const uint thread = get_local_id(0);

  const int depth = shared.kernel_y * shared.kernel_x * channels;
  const int width = (filters + 3) / 4 * 4;
  const int first_channel = group * channels;
  const int matrix = group * (1 + depth) * width;

  // A tile that sticks out repeats the last pixel and the last filters, and does not store them.
  const int input_step = thread % (SLAB / 4) * 4;
  const int input_pixel = thread / (SLAB / 4);
  Window windows[INPUT_FETCHES];
#pragma unroll
  for (int i = 0; i < INPUT_FETCHES; ++i) {
    const int pixel = min(first_pixel + input_pixel + i * PIXELS_PER_FETCH, shared.pixels - 1);
    windows[i] = find_window(FIND_ROW(pixel), shared, pixel);
  }
  const int weight_quad = thread % (TILE_COLUMNS / 4);
  const int weight_step = thread / (TILE_COLUMNS / 4);
  const int weight_column = min(first_filter + weight_quad * 4, width - 4);

  // A thread's quads of rows and of columns are spread out, so that neighbours read adjacent quads.
  const int across = thread % THREADS_ACROSS;
  const int down = thread / THREADS_ACROSS;
  float4 sums[THREAD_ROWS][THREAD_COLUMNS / 4];
#pragma unroll
  for (int j = 0; j < THREAD_COLUMNS / 4; ++j) {
    const int filter = first_filter + (j * THREADS_ACROSS + across) * 4;
    const float4 bias = read_quad(PASS(weights), matrix + min(filter, width - 4));
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) sums[i][j] = bias;
  }

  // Each iteration fetches the slab at `start`, and multiplies the one before it meanwhile.
  const Step origin = {0, 0, 0};
  Step step = advance(origin, input_step, channels, shared.kernel_x);
  for (int start = 0, side = 0; start < depth + SLAB; start += SLAB, side ^= 1) {
    float4 inputs[INPUT_FETCHES] = {0};
    if (input_is_aligned) {
#pragma unroll
      for (int i = 0; i < INPUT_FETCHES; ++i) {
        const int offset = find_step(windows[i], shared, step);
        inputs[i] = offset >= 0 ? read_quad(PASS(input), first_channel + offset) : (float4)0.0f;
      }
    } else {
      Step each = step;
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
#pragma unroll
        for (int i = 0; i < INPUT_FETCHES; ++i) {
          const int offset = find_step(windows[i], shared, each);
          const float x = offset >= 0 ? read_element(PASS(input), first_channel + offset) : 0.0f;
          inputs[i] = (float4)(inputs[i].yzw, x);
        }
        each = advance(each, 1, channels, shared.kernel_x);
      }
    }
    step = advance(step, SLAB, channels, shared.kernel_x);

    float4 fetched_weights[WEIGHT_FETCHES];
#pragma unroll
    for (int i = 0; i < WEIGHT_FETCHES; ++i) {
      const int k = start + weight_step + i * STEPS_PER_FETCH;
      const int index = matrix + (1 + k) * width + weight_column;
      fetched_weights[i] = k < depth ? read_quad(PASS(weights), index) : (float4)0.0f;
    }

    if (start > 0) {
#pragma unroll
      for (int k = 0; k < SLAB; ++k) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS / 4; ++i) {
          const float4 x = input_slabs[side ^ 1][k][i * THREADS_DOWN + down];
#pragma unroll
          for (int j = 0; j < THREAD_COLUMNS / 4; ++j) {
            const float4 w = weight_slabs[side ^ 1][k][j * THREADS_ACROSS + across];
            sums[4 * i + 0][j] = fma((float4)x.x, w, sums[4 * i + 0][j]);
            sums[4 * i + 1][j] = fma((float4)x.y, w, sums[4 * i + 1][j]);
            sums[4 * i + 2][j] = fma((float4)x.z, w, sums[4 * i + 2][j]);
            sums[4 * i + 3][j] = fma((float4)x.w, w, sums[4 * i + 3][j]);
          }
        }
      }
    }

#pragma unroll
    for (int i = 0; i < INPUT_FETCHES; ++i) {
      const int pixel = input_pixel + i * PIXELS_PER_FETCH;
      ((local float*)input_slabs[side][input_step + 0])[pixel] = inputs[i].x;
      ((local float*)input_slabs[side][input_step + 1])[pixel] = inputs[i].y;
      ((local float*)input_slabs[side][input_step + 2])[pixel] = inputs[i].z;
      ((local float*)input_slabs[side][input_step + 3])[pixel] = inputs[i].w;
    }
#pragma unroll
    for (int i = 0; i < WEIGHT_FETCHES; ++i) {
      weight_slabs[side][weight_step + i * STEPS_PER_FETCH][weight_quad] = fetched_weights[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#pragma unroll
  for (int i = 0; i < THREAD_ROWS; ++i) {
    const int pixel = first_pixel + (i / 4 * THREADS_DOWN + down) * 4 + i % 4;
    if (pixel >= shared.pixels) continue;
    global const struct ImageRow* row = has_residual ? FIND_ROW(pixel) : 0;
#pragma unroll
    for (int j = 0; j < THREAD_COLUMNS / 4; ++j) {
      const int filter = first_filter + (j * THREADS_ACROSS + across) * 4;
      if (filter >= filters) continue;
      finish_quad(sums[i][j], row, pixel, group * filters + filter, filters - filter,
                  EPILOGUE_ARGUMENTS);
    }
  }
}
