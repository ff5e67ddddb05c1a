// Copies a file over a Channel, whose credits hold the sender to the pace of the receiver's disk.
//   file_transfer receive ADDRESS FILE   FILE must not exist yet
//   file_transfer send ADDRESS FILE
// An empty message ends the file, and the receiver answers with another when it has stored it all.
#include <cstdio>
#include <memory>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr auto patience = 60s;
constexpr weft::ChannelOptions options{.message_size = 64 << 10, .window = 16, .timeout = patience};

weft::Result<File> open(const char* path, const char* mode) {
  File file(std::fopen(path, mode), std::fclose);
  if (!file) return weft::fail(path, errno);
  return file;
}

weft::Status send(const weft::Address& server, const char* path) {
  WEFT_TRY(file, open(path, "rb"));
  WEFT_TRY(channel, weft::Channel::connect(server, options));
  std::string piece(channel.message_size(), '\0');
  for (std::size_t size = 1; size != 0;) {
    size = std::fread(piece.data(), 1, piece.size(), file.get());
    if (std::ferror(file.get()) != 0) return weft::fail(path, errno);
    WEFT_CHECK(channel.send(std::string_view(piece.data(), size), patience));
  }
  WEFT_CHECK(channel.receive(patience));
  return channel.close();
}

weft::Result<weft::Channel> store(const weft::Address& address, std::FILE* file) {
  WEFT_TRY(listener, weft::listen(address));
  WEFT_TRY(request, listener.next_request());
  WEFT_TRY(channel, weft::Channel::accept(std::move(request), options));
  for (std::size_t size = 1; size != 0;) {
    WEFT_TRY(piece, channel.receive(patience));  // its credit returns when it goes out of scope
    size = piece.size();
    if (std::fwrite(piece.data(), 1, size, file) != size) return weft::fail("fwrite", errno);
  }
  if (std::fflush(file) != 0) return weft::fail("fflush", errno);
  return std::move(channel);
}

weft::Status receive(const weft::Address& address, const char* path) {
  WEFT_TRY(file, open(path, "wbx"));
  weft::Result<weft::Channel> channel = store(address, file.get());
  if (!channel) {
    std::remove(path);
    return weft::fail(channel.error());
  }
  // From here the file stays, since the sender may get an answer whose send fails.
  WEFT_CHECK(channel->send("", patience));
  return channel->close();
}

weft::Status run(int count, char** words) {
  const std::string_view role = count == 4 ? words[1] : "";
  if (role != "send" && role != "receive") {
    return weft::fail("usage", EINVAL, "file_transfer send|receive ADDRESS FILE");
  }
  WEFT_TRY(address, weft::Address::parse(words[2], 7471));
  return (role == "send" ? send : receive)(address, words[3]);
}

}  // namespace

int main(int count, char** words) {
  const weft::Status status = run(count, words);
  if (!status) std::fprintf(stderr, "%s\n", status.error().message().c_str());
  return status ? 0 : 1;
}
