#ifndef RAGTIME_KERNELS_OPENCL_TABLE_H_
#define RAGTIME_KERNELS_OPENCL_TABLE_H_

#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace ragtime::opencl {

// Builds a table of the rows that programs/tables.h declares. All rows must be equally wide.
class Table {
 public:
  // Narrows a field. A table with a field that does not fit is refused at its launch.
  int Int(int64_t value) {
    overflows_ = overflows_ || !std::in_range<int32_t>(value);
    return static_cast<int>(value);
  }

  template <typename Row>
  void AddRow(const Row& row) {
    ++rows_;
    ExtendRow(row);
  }

  template <typename Part>
  void ExtendRow(const Part& part) {
    const size_t start = fields_.size();
    fields_.resize(start + sizeof(Part) / sizeof(int32_t));
    std::memcpy(&fields_[start], &part, sizeof(Part));
  }

  const std::vector<int32_t>& fields() const { return fields_; }
  int64_t rows() const { return rows_; }
  bool overflows() const { return overflows_; }

 private:
  std::vector<int32_t> fields_;
  int64_t rows_ = 0;
  bool overflows_ = false;
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_TABLE_H_
