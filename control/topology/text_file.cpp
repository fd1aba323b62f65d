// Splitting and scanning.
#include "control/topology/text_file.h"

#include <algorithm>
#include <charconv>

namespace fabemu {
namespace {

bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

std::string_view without_space(std::string_view text) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

}  // namespace

TextFile::TextFile(std::string name, std::string_view text, std::vector<std::string>& warnings)
    : name_(std::move(name)), warnings_(warnings) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
    for (size_t number = 1; !text.empty(); ++number) {
        const size_t end = std::min(text.find(line_end), text.size());
        if (const std::string_view line = without_space(text.substr(0, end)); !line.empty())
            lines_.push_back({number, line});
        text.remove_prefix(std::min(end + 1, text.size()));
    }
}

void TextFile::fail(const TextLine& line, std::string_view problem) const {
    throw InputError("{}:{}: {}", name_, line.number, problem);
}

void TextFile::fail(std::string_view problem) const {
    throw InputError("{}: {}", name_, problem);
}

void TextFile::warn(const TextLine& line, std::string_view kind, std::string_view message) {
    const auto known =
        std::find_if(repeated_.begin(), repeated_.end(), [&](const Repeated& each) { return each.kind == kind; });
    if (known != repeated_.end()) {
        warnings_[known->index] = fmt::format("{} (and {} more like it)", known->first, ++known->more);
        return;
    }
    warnings_.push_back(fmt::format("{}:{}: {}", name_, line.number, message));
    repeated_.push_back({std::string(kind), warnings_.size() - 1, warnings_.back()});
}

std::string_view Cursor::rest() {
    return rest_ = without_space(rest_);
}

bool Cursor::take(std::string_view expected) {
    if (!rest().starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
}

std::string_view Cursor::word() {
    const std::string_view text = rest();
    const std::string_view found = text.substr(0, std::find_if(text.begin(), text.end(), is_space) - text.begin());
    rest_.remove_prefix(found.size());
    return found;
}

std::optional<uint64_t> Cursor::number(int base) {
    std::string_view digits = rest();
    if (base == 16 && digits.starts_with("0x")) digits.remove_prefix(2);
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return value;
}

std::optional<std::string_view> Cursor::enclosed(char open, char close) {
    const std::string_view text = rest();
    const size_t end = text.starts_with(open) ? text.find(close, 1) : std::string_view::npos;
    if (end == std::string_view::npos) return std::nullopt;
    rest_.remove_prefix(end + 1);
    return text.substr(1, end - 1);
}

std::vector<std::string_view> words_of(std::string_view text) {
    std::vector<std::string_view> words;
    for (Cursor cursor(text); !cursor.rest().empty();) words.push_back(cursor.word());
    return words;
}

}  // namespace fabemu
