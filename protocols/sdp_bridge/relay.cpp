#include "protocols/sdp_bridge/relay.hpp"

#include "protocols/bridge/relay.hpp"
#include "weft/sdp/stream.hpp"

namespace weft::sdp {
namespace {

/// The socket reads into the stream's send buffers and writes from its receives, so the relay has
/// no buffer and makes no copy of its own. Each direction ends by itself; a failure resets both.
class StreamRelay : public bridge::Relay<Stream> {
 public:
  using Relay::Relay;

 private:
  void pump() override {
    // The sender's TCP has already chosen what to coalesce.
    link().set_coalescing(false);
    to_socket();
    // A stream that is cut must not look complete, and one that is complete must not be cut.
    socket().set_reset_on_close(!link().at_end());
    to_link();
    if (!link().status()) {
      wind_down(about_link(link().status().error().message()), link().peek().empty());
    } else if (!socket().status()) {
      wind_down(about_socket(socket().status().error().message()),
                link().is_closed() || (socket().input_ended() && link().is_flushed()));
      if (has_ended()) link().abort();
    } else if (link().is_closed() && link().at_end()) {
      end();
    }
  }

  void to_socket() {
    for (Bytes bytes = link().peek(); !bytes.empty(); bytes = link().peek()) {
      const std::size_t written = socket().write_some(bytes);
      if (written < bytes.size() && socket().status()) return link().consume(written);
      link().consume(bytes.size());
    }
    if (link().at_end()) socket().end_output();
  }

  void to_link() {
    while (const std::size_t count = socket().read(link().reserve())) link().commit(count);
    if (socket().input_ended() && socket().status()) link().shutdown();
  }
};

}  // namespace

bridge::Protocol bridge_protocol() { return bridge::relay_protocol<StreamRelay>(); }

}  // namespace weft::sdp
