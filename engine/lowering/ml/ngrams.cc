// Expands TfIdfVectorizer into a search for each token, and a count of the n-grams of those found.

#include "engine/framework/ml.h"
#include "engine/lowering/ml/parts.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

struct Ngram {
  int64_t first;  // Its place in the pool.
  int64_t length;
  int64_t column;
  int64_t state = 0;  // Where its tokens so far lead in the trie.
};

std::vector<Ngram> ReadNgrams(Expansion& e, int64_t pool_size, const Shape& columns) {
  const auto shortest = e.reader().Require<int64_t>("min_gram_length");
  const auto longest = e.reader().Require<int64_t>("max_gram_length");
  Shape starts = e.reader().Require<Shape>("ngram_counts");
  starts.push_back(pool_size);
  std::vector<Ngram> ngrams;
  size_t count = 0;
  bool fits = starts[0] >= 0 && std::ranges::is_sorted(starts);
  for (int64_t length = 1; fits && length < std::ssize(starts); ++length) {
    fits = (starts[length] - starts[length - 1]) % length == 0;
    for (int64_t first = starts[length - 1]; fits && first < starts[length];
         first += length, ++count) {
      fits = count < columns.size() && columns[count] >= 0 && columns[count] < kMaxElements;
      if (fits && length >= shortest && length <= longest)
        ngrams.push_back({first, length, columns[count]});
    }
  }
  if (!fits || count == 0 || count != columns.size())
    e.Fail(Invalid("its pool does not fit ngram_counts and ngram_indexes"));
  return ngrams;
}

// Returns, for each token of the pool, the number that PlacesIn gives it: its last place there.
std::vector<int64_t> NumberTokens(const Tensor& pool) {
  std::vector<int64_t> numbers(pool.size());
  std::map<std::pair<int64_t, std::string_view>, int64_t> known;
  const bool has_strings = pool.dtype() == DType::kString;
  for (int64_t i = pool.size(); i-- > 0;)
    numbers[i] =
        known
            .try_emplace({has_strings ? 0 : pool.IntAt(i), has_strings ? StringAt(pool, i) : ""}, i)
            .first->second;
  return numbers;
}

struct NgramTrie {
  std::vector<int64_t> edges;
  std::vector<int64_t> columns;
};

// It grows level by level, so that the edges come out sorted.
NgramTrie BuildNgramTrie(std::vector<Ngram> ngrams, const std::vector<int64_t>& numbers,
                         int64_t tokens) {
  NgramTrie trie;
  for (int64_t level = 0; !ngrams.empty(); ++level) {
    const auto edge_of = [&](const Ngram& ngram) {
      return ngram.state * tokens + numbers[ngram.first + level];
    };
    std::ranges::stable_sort(ngrams, {}, edge_of);
    for (Ngram& ngram : ngrams) {
      if (trie.edges.empty() || trie.edges.back() != edge_of(ngram)) {
        trie.edges.push_back(edge_of(ngram));
        trie.columns.push_back(-1);
      }
      ngram.state = std::ssize(trie.edges);
      if (ngram.length == level + 1) trie.columns.back() = ngram.column;
    }
    std::erase_if(ngrams, [&](const Ngram& ngram) { return ngram.length == level + 1; });
  }
  return trie;
}

void TfIdfVectorizer(Expansion& e) {
  enum Mode { kTf, kIdf, kTfIdf };
  const auto mode = e.reader().Choice<Mode>("mode", {"TF", "IDF", "TFIDF"});
  const auto skips = e.reader().Require<int64_t>("max_skip_count");
  const auto columns = e.reader().Require<Shape>("ngram_indexes");
  const Tensor pool = ListAttribute(e, {"pool_int64s", "pool_strings"});
  const Tensor weights = ListAttribute(e, {"weights"});
  std::vector<Ngram> ngrams = ReadNgrams(e, LengthOf(pool), columns);
  if (!e.status().ok()) return;

  const int64_t tokens = pool.size() + 1, width = std::ranges::max(columns) + 1;
  const NgramTrie trie = BuildNgramTrie(std::move(ngrams), NumberTokens(pool), tokens);
  ValueId counts = e(ops::kCountNgrams,
                     {PlacesIn(e, e.input(0), pool), e.Constant(e.Copy<int64_t>(trie.edges)),
                      e.Constant(e.Copy<int64_t>(trie.columns))},
                     {{"tokens", tokens}, {"columns", width}, {"max_skip_count", skips}});
  if (mode == kIdf) counts = e("Min", {counts, e.Scalar(1)});
  // The specification has a weight for each n-gram of the pool. But ONNX's reference and ONNX
  // Runtime read one for each column, and so skl2onnx writes them.
  if (mode != kTf && weights.present())
    counts = e("Mul", {counts, ListInShape(e, weights, "weights", {width})});
  e.Output(counts);
}

constexpr Lowering kNgramTable[] = {{"TfIdfVectorizer", TfIdfVectorizer, 1}};

}  // namespace

constexpr Lowerings kNgramLowerings = kNgramTable;

}  // namespace ragtime
