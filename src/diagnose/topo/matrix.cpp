#include "diagnose/topo/matrix.h"

#include <algorithm>

#include "diagnose/pattern.h"

namespace gangway::diagnose {
namespace {

constexpr std::size_t kMostColumns = 256;
constexpr std::size_t kMostMatrices = 256;

bool is_device(const std::string& word) { return has(word, R"(^[A-Za-z][\w.-]*\d[\w.-]*$)"); }

std::optional<Path> cell_of(const std::string& word) {
  using enum Path::Kind;
  for (const auto kind : {kSameGpu, kOnePciSwitch, kSeveralPciSwitches, kHostBridge, kOneNumaNode,
                          kAcrossNumaNodes}) {
    if (word == Path{kind}.name()) return Path{kind};
  }
  if (word == "SOC") return Path{kAcrossNumaNodes};
  if (word == "C2C") return Path{kHostBridge};
  const int links = word.starts_with("NV") && word.size() <= 4 ? number_in(word.substr(2)) : 0;
  return links > 0 ? std::optional(Path{kNvlink, links}) : std::nullopt;
}

class MatrixReader {
 public:
  explicit MatrixReader(std::string_view paste)
      : words_(split(replace_all(std::string(paste), R"([\s|*`"]+)", " "), ' ')) {}

  Result<std::vector<Matrix>> read() {
    while (at_ < words_.size()) {
      const std::string& word = words_[at_++];
      const bool before_cell = at_ < words_.size() && cell_of(words_[at_]);
      if (before_cell && is_device(word) && !cell_of(word)) {
        GW_TRY(read_row(word));
      } else if (word == "GPU0" && at_ < words_.size() && is_header_word(words_[at_])) {
        GW_TRY(close());
        read_header();
      } else if (word.ends_with(':') && has(word, R"(^NIC\d+:$)") && at_ < words_.size()) {
        legend_.emplace(word.substr(0, word.size() - 1), words_[at_]);
      }
    }
    GW_TRY(close());
    return found_;
  }

 private:
  struct ReadRow {
    Matrix::Row row;
    std::vector<Path> cells;
  };

  static bool is_header_word(const std::string& word) {
    return word == "GPU1" || word == "CPU" || has(word, "^(NIC|mlx)");
  }

  void read_header() {
    header_ = {"GPU0"};
    while (at_ < words_.size() && is_device(words_[at_]) && words_[at_] != "GPU0") {
      header_.push_back(words_[at_++]);
    }
    affinities_ = 0;
    for (; at_ < words_.size() && has(words_[at_], "^(CPU|GPU|NUMA|Affinity|ID)$"); ++at_) {
      if (words_[at_] == "Affinity" || words_[at_] == "ID") ++affinities_;
    }
  }

  Status read_row(const std::string& name) {
    ReadRow read{{name}, {}};
    for (; at_ < words_.size() && cell_of(words_[at_]); ++at_) {
      read.cells.push_back(*cell_of(words_[at_]));
    }
    if (read.cells.size() > kMostColumns) {
      return fail(Code::kInvalidArgument, "the matrix has more than {} columns", kMostColumns);
    }
    if (std::ranges::count(read.cells, Path::Kind::kSameGpu, &Path::kind) != 1) return {};
    // `topo -p2p` has the same shape, with other cells.
    if (at_ < words_.size() && has(words_[at_], "^(OK|[CGT]?NS|U|DR)$")) return {};
    if (rows_.empty() && !read.row.is_gpu()) return {};
    std::vector<std::string> extras;
    while (extras.size() < affinities_ && at_ < words_.size() &&
           has(words_[at_], R"(^(\d[\d,-]*|N/A)$)")) {
      extras.push_back(words_[at_++]);
    }
    // The cell of CPUs is empty where the container may use none of them.
    if (extras.size() < affinities_ && !extras.empty() && number_in(extras.front()) >= 0) {
      extras.insert(extras.begin(), "");
    }
    extras.resize(2);
    read.row.cpus = extras[0] == "N/A" ? "" : extras[0];
    read.row.numa_node = number_in(extras[1]);
    if (std::ranges::any_of(rows_, [&](const ReadRow& other) { return other.row.name == name; })) {
      GW_TRY(close());
    }
    rows_.push_back(std::move(read));
    if (rows_.size() <= kMostColumns) return {};
    return fail(Code::kInvalidArgument, "the matrix has more than {} rows", kMostColumns);
  }

  // A row's X says which column is its own.
  Result<std::vector<Matrix::Row>> name_columns() const {
    std::vector<Matrix::Row> columns;
    columns.reserve(header_.size());
    for (const std::string& name : header_) columns.push_back({name});
    if (columns.empty()) columns.resize(rows_.front().cells.size());
    for (const auto& [row, cells] : rows_) {
      if (cells.size() != columns.size()) {
        return fail(Code::kInvalidUsage, "the matrix has {} columns, and its row {} has {}",
                    columns.size(), row.name, cells.size());
      }
      Matrix::Row& own =
          columns[std::ranges::find(cells, Path::Kind::kSameGpu, &Path::kind) - cells.begin()];
      if (!own.name.empty() && own.name != row.name) {
        return fail(Code::kInvalidUsage, "the matrix's row {} has its X under {}", row.name,
                    own.name);
      }
      own = row;
    }
    return columns;
  }

  std::string real_name(const std::string& name) const {
    const auto found = legend_.find(name);
    return found == legend_.end() ? name : found->second;
  }

  Status close() {
    if (rows_.empty()) return {};
    if (found_.size() == kMostMatrices) {
      return fail(Code::kInvalidArgument, "there are more than {} matrices", kMostMatrices);
    }
    GW_ASSIGN(const auto columns, name_columns());
    for (const Matrix::Row& column : columns) GW_TRY(check_name(real_name(column.name)));
    Matrix& matrix = found_.emplace_back();
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (columns[column].name.empty()) continue;
      Matrix::Row& device = matrix.rows.emplace_back(columns[column]);
      device.name = real_name(device.name);
      for (const auto& [row, cells] : rows_) {
        const std::string name = real_name(row.name);
        if (name == device.name) continue;
        const Path& known =
            matrix.cells.emplace(std::minmax(name, device.name), cells[column]).first->second;
        if (known.name() == cells[column].name()) continue;
        return fail(Code::kInvalidUsage, "the matrix has both {} and {} between {} and {}",
                    known.name(), cells[column].name(), name, device.name);
      }
    }
    rows_.clear();
    header_.clear();
    legend_.clear();
    return {};
  }

  std::vector<std::string> words_;
  std::size_t at_ = 0;
  std::vector<std::string> header_;
  std::size_t affinities_ = 3;
  std::vector<ReadRow> rows_;
  std::map<std::string, std::string> legend_;
  std::vector<Matrix> found_;
};

}  // namespace

bool Matrix::Row::is_gpu() const { return has(name, R"(^GPU\d{1,3}$)"); }

Result<std::vector<Matrix>> find_matrices(std::string_view paste) {
  return MatrixReader(paste).read();
}

}  // namespace gangway::diagnose
