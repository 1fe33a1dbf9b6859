// Triton's classification extension, which answers with an output's highest classes.

#ifndef RAGTIME_SERVER_API_CLASSIFICATION_H_
#define RAGTIME_SERVER_API_CLASSIFICATION_H_

#include <memory>
#include <string>
#include <vector>

#include "server/api/tensor_bytes.h"
#include "server/repository/repository.h"

namespace ragtime {

// The highest values of each row of a tensor. It is cheap to copy.
class Classes {
 public:
  // `values` has `rows` rows, of each of which up to `count` values are kept. `labels` may be null.
  static absl::StatusOr<Classes> Of(const TensorBytes& values, DType dtype, int64_t rows,
                                    uint64_t count, std::shared_ptr<const Labels> labels);

  int64_t size() const { return std::ssize(*classes_); }
  int64_t per_row() const { return per_row_; }
  int64_t held_bytes() const { return size() * int64_t{sizeof(Class)}; }
  // Returns "score:index", or "score:index:label".
  std::string operator[](int64_t place) const;

  // Returns the elements as a tensor of BYTES has them, each after four bytes with its size.
  Reply RawBytes() const;

 private:
  struct Class {
    double score;
    int64_t index;
  };

  std::shared_ptr<std::vector<Class>> classes_ = std::make_shared<std::vector<Class>>();
  std::shared_ptr<const Labels> labels_;
  int64_t per_row_ = 0;
  bool are_integers_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_CLASSIFICATION_H_
