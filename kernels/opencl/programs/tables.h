// The structures that the host passes to kernels. This file is both C++ and OpenCL C.
//
// One launch serves a whole minibatch, because a table tells the kernel about its items. Each row
// of a table starts with `first`, the item's first position among all the items' outputs, and a
// thread finds its row by bisection. Offsets and strides count elements.

#ifndef RAGTIME_KERNELS_OPENCL_PROGRAMS_TABLES_H_
#define RAGTIME_KERNELS_OPENCL_PROGRAMS_TABLES_H_

#ifndef __OPENCL_VERSION__
namespace ragtime::opencl {
#endif

// A kernels::Activation, without its slopes.
struct ActivationArgument {
  int function;
  float alpha;
  float beta;
};

// What all the images of a convolution or a pool share.
struct WindowArgument {
  int kernel_y, stride_y, dilation_y;
  int kernel_x, stride_x, dilation_x;
  int channels;  // Of the input, in all groups.
  int pixels;    // Of the output, in all images.
};

// The padding never wins a maximum or a minimum, and a NaN always does.
enum Pooling { kPoolMax, kPoolMin, kPoolMean, kPoolMeanWithPadding, kPoolSum, kPoolL2 };

struct ImageAxis {
  int input;
  int output;
  int pad_begin;
  int padded_end;  // The position in the input at which the padding after it ends.
};

// Images of one size that lie back to back. `first` counts pixels.
struct ImageRow {
  int first;
  int input_offset;
  int residual_offset;
  struct ImageAxis y, x;
};

// The row of an elementwise kernel's item is followed by its axes, innermost first. `first` counts
// elements.
struct MapRow {
  int first;
  int offset_of_a;
  int offset_of_b;
};
struct MapAxis {
  int size;
  int stride_of_a;
  int stride_of_b;
};

// Vectors that lie back to back. `first` counts vectors.
struct VectorsRow {
  int first;
  int input_offset;
};

// `first` counts lines. The elements of a line are `stride` apart.
struct SoftmaxRow {
  int first;
  int input_offset;
  int output_offset;
  int length;
  int stride;
};

// `first` counts elements. The input's axis has `length` slices of `inner` elements.
struct GatherRow {
  int first;
  int input_offset;
  int length;
  int inner;
  int first_index;
  int index_count;
};

// `first` counts elements. Each is the mean or the maximum of `length` that are `inner` apart.
struct SummaryRow {
  int first;
  int input_offset;
  int outer_stride;
  int length;
  int inner;
  int takes_mean;
};

// A matrix for each head of each entry of a batch.
struct Matrices {
  int offset;
  int batch_stride;
  int head_stride;
  int row_stride;
  int column_stride;
};

// `first` counts the queries of all heads.
struct AttentionRow {
  int first;
  int heads;
  int query_count;
  int key_count;
  struct Matrices queries, keys, values, mask, output;
};

#ifndef __OPENCL_VERSION__
}  // namespace ragtime::opencl
#endif

#endif  // RAGTIME_KERNELS_OPENCL_PROGRAMS_TABLES_H_
