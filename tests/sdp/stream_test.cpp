// Streams against each other, in two threads, and against a peer that writes messages by hand.
#include "weft/sdp/stream.hpp"

#include <gmock/gmock.h>

#include <future>
#include <random>

#include "../api/fixture.hpp"

namespace weft::sdp {
namespace {

using namespace test;
using testing::HasSubstr;

constexpr std::size_t large = 1 << 20;
const StreamOptions usual{.timeout = patience, .spin = 20us};

std::string noise(std::size_t size, unsigned seed = 1) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(size / 8 + 1);
  for (std::uint64_t& word : words) word = random();
  return {reinterpret_cast<const char*>(words.data()), size};
}

/// That many bytes, or all up to the end, at most `piece` in a call.
std::string read_text(Stream& stream, std::size_t size, std::size_t piece = large) {
  std::string text(size, '\0');
  std::span<std::byte> rest = std::as_writable_bytes(std::span(text));
  while (std::size_t count =
             must(stream.read(rest.first(std::min(piece, rest.size())), patience))) {
    rest = rest.subspan(count);
  }
  return text.substr(0, size - rest.size());
}

void write_text(Stream& stream, std::string_view text) {
  must(stream.write(bytes_of(text), patience));
}

class Streams : public testing::Test {
 protected:
  /// Runs each function on its end of a new stream, and then closes that.
  void run(auto client, auto server, const StreamOptions& options = usual) {
    const auto use = [](Stream stream, auto& body) {
      body(stream);
      if (!stream.is_closed()) must(stream.close(patience));
    };
    auto served = std::async(std::launch::async, [&] { use(accepted(options), server); });
    use(must(Stream::connect(listener.address(), options)), client);
    served.get();
  }
  Stream accepted(const StreamOptions& options = usual) {
    return must(Stream::accept(must(listener.next_request(patience)), options));
  }

  Listener listener = must(listen(must(Address::parse("10.77.0.1"))));
};

TEST_F(Streams, AnyWritesArriveInOrderWhateverTheReads) {
  const std::string data = noise(3 * large);
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    StreamOptions options = usual;
    options.buffers = seed % 2 == 0 ? 5 : 16;
    options.buffer_size = seed == 0 ? 3000 : 32 << 10;
    options.coalesce = seed % 3 != 0;
    options.zero_copy_threshold = 50'000;
    const auto sizes = [](unsigned start) {
      return
          [random = std::mt19937(start)]() mutable { return 1 + random() % (2U << random() % 19); };
    };
    const auto writer = [&](Stream& stream) {
      auto next = sizes(seed);
      for (std::string_view rest = data; !rest.empty();) {
        const std::string_view part = rest.substr(0, next());
        write_text(stream, part);
        rest.remove_prefix(part.size());
      }
    };
    const auto reader = [&](Stream& stream) {
      auto next = sizes(seed + 100);
      std::string arrived;
      while (!stream.at_end()) arrived += read_text(stream, next());
      EXPECT_TRUE(arrived == data);
    };
    run(writer, reader, options);
  }
}

TEST_F(Streams, BothSidesMayWriteBeforeEitherReads) {
  const std::string data = noise(300'000);
  for (const std::size_t piece : {data.size(), std::size_t{100}}) {
    const auto side = [&](Stream& stream) {
      stream.set_coalescing(false);
      for (std::size_t at = 0; at < data.size(); at += piece) {
        write_text(stream, std::string_view(data).substr(at, piece));
      }
      EXPECT_TRUE(read_text(stream, data.size()) == data);
    };
    run(side, side);
  }
}

TEST_F(Streams, AHalfClosedStreamStillReads) {
  run(
      [](Stream& stream) {
        EXPECT_EQ(read_text(stream, 100), "the server speaks first");
        write_text(stream, "and last");
      },
      [](Stream& stream) {
        write_text(stream, "the server speaks first");
        stream.shutdown();
        EXPECT_EQ(code_of(stream.write(bytes_of("x"))), EPIPE);
        EXPECT_EQ(read_text(stream, 100), "and last");
      });
}

TEST_F(Streams, EndsMayCross) {
  const auto side = [](Stream& stream) { must(stream.close(patience)); };
  for (int round = 0; round < 20; ++round) run(side, side);
}

TEST_F(Streams, CloseDropsInputSoThatTheWriterFinishes) {
  run([](Stream& stream) { write_text(stream, noise(3 * large)); }, [](Stream&) {});
}

TEST_F(Streams, AnAbortIsNotAnEnd) {
  run(
      [](Stream& stream) {
        write_text(stream, "last words");
        EXPECT_EQ(read_text(stream, 2), "ok");
        stream.abort();
        EXPECT_EQ(code_of(stream.write(bytes_of("x"))), ECONNABORTED);
      },
      [](Stream& stream) {
        EXPECT_EQ(read_text(stream, 4), "last");
        write_text(stream, "ok");
        while (!stream.is_closed() && is_readable(stream.fd(), patience)) stream.process();
        EXPECT_EQ(read_text(stream, 6), " words");
        std::array<std::byte, 1> byte{};
        EXPECT_EQ(code_of(stream.read(byte, patience)), ECONNRESET);
      });
}

TEST_F(Streams, AReadMayTimeOutAndBeTriedAgain) {
  run(
      [](Stream& stream) {
        std::array<std::byte, 1> byte{};
        EXPECT_EQ(code_of(stream.read(byte, 1ms)), ETIMEDOUT);
        write_text(stream, "ping");
        EXPECT_EQ(read_text(stream, 4), "ping");
      },
      [](Stream& stream) { write_text(stream, read_text(stream, 4)); });
}

TEST_F(Streams, BadOptionsAndAMissingListenerAreErrors) {
  EXPECT_EQ(code_of(Stream::connect(listener.address(), {.buffers = 4})), EINVAL);
  EXPECT_EQ(code_of(Stream::connect(listener.address(), {.buffer_size = 127})), EINVAL);
  Stream stream = must(Stream::connect(listener.address().with_port(1), usual));
  EXPECT_EQ(code_of(stream.write(bytes_of("x"), patience)), ECONNREFUSED);
}

/// A stream, and a bare connection as its client.
class Scripted : public Streams {
 protected:
  void SetUp() override { open(); }

  void open() {
    const auto hello = encode_hello({64, 4096}, false);
    auto connecting = std::async(std::launch::async, [&] {
      Connection link =
          must(connect(listener.address(), {.timeout = patience, .private_data = hello}));
      std::array<std::byte, header_size> update{};
      encode_headers({.flow = {64, 1, 0}}, update);
      must(link.wait(link.send(copy_of(update)), patience));
      return link;
    });
    stream = accepted();
    must(stream->wait_until_established(patience));
    peer = connecting.get();
    sequence = 1;
  }

  void say(Message message) {
    if (message.flow.sequence == 0) message.flow = {64, ++sequence, 0};
    std::vector<std::byte> bytes(headers_size(message.mid));
    bytes.insert(bytes.end(), message.payload.begin(), message.payload.end());
    encode_headers(message, bytes);
    must(peer->send(copy_of(bytes), {.silent = true}));
  }

  /// The next message that is not a credit update.
  Message hear() {
    while (true) {
      heard = must(peer->next_message(patience));
      const Message message = must(parse_message(heard.bytes()));
      if (message.mid != Mid::data || !message.payload.empty()) return message;
    }
  }

  /// Makes sure that the stream has taken the peer's first message.
  void warm_up() {
    write_text(*stream, "!");
    must(stream->flush(patience));
    (void)hear();
  }

  std::optional<Stream> stream;
  std::optional<Connection> peer;
  std::uint32_t sequence = 0;
  Buffer heard;
};

TEST_F(Scripted, SmallWritesCoalesceBehindAMessageInFlight) {
  for (const bool coalesce : {true, false}) {
    warm_up();
    stream->set_coalescing(coalesce);
    for (const char letter : {'a', 'b', 'c'}) {
      stream->reserve()[0] = std::byte(letter);
      stream->commit(1);
    }
    must(stream->flush(patience));
    EXPECT_EQ(text_of(hear().payload), "a");
    EXPECT_EQ(text_of(hear().payload), coalesce ? "bc" : "b");
  }
}

TEST_F(Scripted, ALargeWriteLendsItsMemoryOnlyWhileItLasts) {
  const std::string data = noise(large);
  auto written = std::async(std::launch::async, [&] { write_text(*stream, data); });
  const Message offer = hear();
  ASSERT_EQ(offer.mid, Mid::source_available);
  ASSERT_EQ(offer.length, large);
  const auto memory = must(RemoteSlice::from_wire({offer.key}, offer.address, large));
  const auto read = [&] {
    return peer->wait(peer->read(must(peer->allocate(large)), memory), patience);
  };
  EXPECT_TRUE(must(read()).text() == data);
  say({.mid = Mid::read_complete, .length = std::uint32_t(large - offer.payload.size())});
  written.get();
  EXPECT_FALSE(read());
}

TEST_F(Scripted, ALargeReadTakesAnOfferAndASmallOneDeclinesTheRest) {
  const std::string data = noise(100'000);
  Buffer source = must(peer->allocate(data.size()));
  must(source.assign(data));
  const Exposure exposure = must(peer->expose(source.slice(), Access::read));
  say({Mid::source_available,
       {},
       100'000,
       exposure.remote().key().value,
       exposure.remote().address(),
       source.bytes().first(1)});
  EXPECT_TRUE(read_text(*stream, 60'000) == data.substr(0, 60'000));
  auto rest = std::async(std::launch::async, [&] { return read_text(*stream, 4); });
  const Message answer = hear();
  EXPECT_EQ(answer.mid, Mid::read_complete);
  EXPECT_EQ(answer.length, 59'999U);
  EXPECT_EQ(hear().mid, Mid::send_small);
  say({.payload = bytes_of("rest")});
  EXPECT_EQ(rest.get(), "rest");
}

TEST_F(Scripted, AWriteThatMissesItsDeadlineAbortsTheStream) {
  EXPECT_EQ(code_of(stream->write(bytes_of(noise(large)), 20ms)), ETIMEDOUT);
  EXPECT_TRUE(stream->is_closed());
}

TEST_F(Scripted, AbortConnUndoesAnEnd) {
  stream->shutdown();
  must(stream->flush(patience));
  EXPECT_EQ(hear().mid, Mid::disconnect);
  say({.mid = Mid::disconnect});
  say({.mid = Mid::abort});
  EXPECT_EQ(code_of(stream->close(patience)), ECONNRESET);
}

TEST_F(Scripted, APeerThatBreaksARuleEndsTheStream) {
  const Message data{.payload = bytes_of("x")};
  const std::vector<std::pair<std::vector<Message>, std::string>> cases{
      {{{.flow = {64, 3, 0}}}, "out of sequence"},
      {{{.flow = {64, 2, 50}}}, "was not sent"},
      {{{.mid = Mid{0xFD}}}, "does not take"},
      {{{.mid = Mid::send_small}}, "no offer"},
      {{{.mid = Mid::read_complete, .length = 1}}, "exceeds the offer"},
      {{{.mid = Mid::source_available}}, "offers nothing"},
      {{{.mid = Mid::source_available, .length = 9, .address = ~0ULL}}, "wraps"},
      {{{.mid = Mid::disconnect, .payload = data.payload}}, "has a payload"},
      {{{.mid = Mid::disconnect}, data}, "after DisConn"}};
  for (const auto& [messages, rule] : cases) {
    open();
    for (const Message& message : messages) say(message);
    while (!stream->is_closed() && is_readable(stream->fd(), patience)) stream->process();
    EXPECT_EQ(code_of(stream->status()), EPROTO);
    EXPECT_THAT(stream->status().error().detail, HasSubstr(rule));
  }
}

}  // namespace
}  // namespace weft::sdp
