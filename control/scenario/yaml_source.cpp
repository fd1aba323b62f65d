// The only file that includes yaml-cpp: it turns a document into settings.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <unordered_map>

#include "control/scenario/setting.h"

namespace fabemu {
namespace {

constexpr size_t kMaxFileSize = 64 << 20;
constexpr size_t kMaxSettings = 2'000'000;  // aliases can make a few lines stand for billions
constexpr unsigned kMaxDepth = 16;

/// Notes where each document starts, and nothing else.
struct DocumentStarts final : YAML::EventHandler {
    using Mark = const YAML::Mark&;
    using Text = const std::string&;
    using Style = YAML::EmitterStyle::value;

    void OnDocumentStart(Mark mark) override { marks.push_back(mark); }
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
    void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnMapEnd() override {}

    std::vector<YAML::Mark> marks;
};

/// What editors and web pages do to a file, and the parser's message does not name.
std::string_view likely_cause(const std::string& text) {
    if (text.find("\u00A0") != std::string::npos)
        return "; the file has non-breaking spaces, where YAML needs plain ones";
    if (text.find("```") != std::string::npos) return "; remove the lines of ``` around it";
    if (text.find('\r') != std::string::npos && text.find('\n') == std::string::npos)
        return "; its lines end in CR alone";
    return "";
}

class Converter {
public:
    Converter(std::string source, bool numbered) : source_(std::move(source)), numbered_(numbered) {}

    [[nodiscard]] std::string origin(const YAML::Mark& mark) const {
        return numbered_ && !mark.is_null() ? fmt::format("{}:{}", source_, mark.line + 1) : source_;
    }

    Setting convert(const YAML::Node& node, const YAML::Mark& mark, const std::string& path, unsigned depth) {
        Setting setting{Setting::Kind::empty, origin(mark), "", path};
        if (depth > kMaxDepth) throw InputError("{}: nested more than {} deep", setting.origin, kMaxDepth);
        if (++count_ > kMaxSettings) throw InputError("{}: more than {} values", setting.origin, kMaxSettings);
        const std::string prefix = path.empty() ? "" : path + ".";
        if (node.IsScalar()) {
            setting.kind = Setting::Kind::text;
            setting.value = node.Scalar();
        } else if (node.IsSequence()) {
            setting.kind = Setting::Kind::list;
            for (const YAML::Node& item : node) {
                const std::string place = prefix + std::to_string(setting.children.size());
                setting.children.push_back(convert(item, item.Mark(), place, depth + 1));
            }
        } else if (node.IsMap()) {
            setting.kind = Setting::Kind::map;
            std::unordered_map<std::string, std::string> first_seen;
            for (const auto& entry : node) {
                const std::string& key = entry.first.Scalar();
                Setting& child =
                    setting.children.emplace_back(convert(entry.second, entry.first.Mark(), prefix + key, depth + 1));
                child.key = key;
                if (const auto seen = first_seen.emplace(key, child.origin); !seen.second) {
                    child.fail(fmt::format("the key is repeated; it is first given at {}", seen.first->second));
                }
            }
        }
        return setting;
    }

private:
    std::string source_;
    bool numbered_;
    size_t count_ = 0;
};

}  // namespace

Setting parse_yaml(const std::string& text, const std::string& source, bool numbered, const std::string& path) {
    Converter converter(source, numbered);
    try {
        // LoadAll never ends on some malformed input, such as a leading comma, so documents are counted by hand.
        std::istringstream stream(text);
        YAML::Parser parser(stream);
        DocumentStarts starts;
        while (starts.marks.size() < 2 && parser.HandleNextDocument(starts)) {
        }
        if (starts.marks.size() > 1) {
            throw InputError("{}: not valid YAML for a scenario: more follows the end of the first document",
                             converter.origin(starts.marks[1]));
        }
        const YAML::Node document = YAML::Load(text);
        return converter.convert(document, document.Mark(), path, 0);
    } catch (const YAML::Exception& error) {
        throw InputError("{}: not valid YAML: {}{}", converter.origin(error.mark), error.msg, likely_cause(text));
    }
}

std::string read_text_file(const std::filesystem::path& file) {
    std::ifstream stream(file, std::ios::binary);
    std::string text;
    for (std::array<char, 1 << 16> chunk{}; stream.read(chunk.data(), chunk.size()) || stream.gcount() > 0;) {
        text.append(chunk.data(), stream.gcount());
        if (text.size() > kMaxFileSize) throw InputError("{}: larger than {} MiB", file.string(), kMaxFileSize >> 20);
    }
    if (!stream.eof()) throw InputError("{}: cannot be read: {}", file.string(), std::strerror(errno));
    return text;
}

}  // namespace fabemu
